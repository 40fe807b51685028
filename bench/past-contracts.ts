import type { Api } from '../src/client/api.ts';
import { contractsOf } from '../src/client/objects.ts';
import type { ComputeContract } from '../src/kinds/compute-contract.ts';
import { API_VERSION, apiPath } from '../src/kinds/names.ts';

const IN_FLIGHT = 8;

/** Stores a contract that has ended as `status` says. It is released from the start, so nothing is rented. */
export async function addPastContract(
  api: Api,
  name: string,
  status: ComputeContract['status'],
): Promise<void> {
  const contracts = contractsOf(api);
  const made = await contracts.create({
    apiVersion: API_VERSION,
    kind: 'ComputeContract',
    metadata: { name },
    spec: { release: true },
  });
  for await (const state of contracts.followFrom(made)) if (state.status.finishedAt) break;
  await api.json(`${apiPath(API_VERSION)}/namespaces/${api.workspace}/computecontracts/${name}/status`, {
    method: 'PATCH',
    headers: { 'content-type': 'application/merge-patch+json' },
    body: { status },
  });
}

/** Adds `past-1` to `past-COUNT`, each as large as the real, finished contract `model`. */
export async function addPastContracts(api: Api, model: string, count: number): Promise<void> {
  const { status } = await contractsOf(api).get(model);
  let made = 0;
  async function work() {
    while (made < count) await addPastContract(api, `past-${++made}`, status);
  }
  await Promise.all(Array.from({ length: IN_FLIGHT }, work));
}
