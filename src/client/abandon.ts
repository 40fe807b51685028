import { setTimeout as sleep } from 'node:timers/promises';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import { isFinished, isOver, wantsRelease } from '../kinds/contract-phase.ts';
import type { Resource } from '../kinds/kind.ts';
import { unlessGone } from '../store/store.ts';
import type { Api } from './api.ts';
import { contractsOf, liveContracts } from './objects.ts';

/** How long a forced release lets a bidder take, so that one which is there leaves no record behind. */
export const LAST_CHANCE = 2000;

/** Stops the wait for the contract's termination. Resolves to the contract, unless it has finished. */
export async function abandon(api: Api, contract: ComputeContract): Promise<ComputeContract | undefined> {
  const { metadata } = contract;
  const patch = { metadata: { uid: metadata.uid }, spec: { release: true, abandon: true } };
  const stored = await contractsOf(api, metadata.namespace).patch(metadata.name, patch).catch(unlessGone);
  // One that has gone meanwhile may have been set aside.
  return stored && isFinished(stored) ? undefined : contract;
}

/**
 * Awaits `work`, which ends the machines of `holders`, and resolves to those of their contracts that it leaves
 * unconfirmed. With `force`, it abandons each that keeps the work waiting.
 */
export async function whileEnding(
  api: Api,
  holders: Resource[],
  work: () => Promise<unknown>,
  { force = false } = {},
): Promise<ComputeContract[]> {
  if (!holders.some(({ kind }) => HOLDERS.includes(kind))) return work().then(() => []);
  const namespaces = [...new Set(holders.map(({ metadata }) => metadata.namespace))];
  const unfinished = async () =>
    (await Promise.all(namespaces.map((each) => liveContracts(api, each)))).flat();
  // By request, which a contract keeps when it is set aside under another name.
  const requests = new Set<string | undefined>();
  async function held(): Promise<ComputeContract[]> {
    const found = (await unfinished()).filter((each) => holders.some((holder) => holds(holder, each)));
    for (const { status } of found) if (status.contract) requests.add(status.contract.rfpUri);
    return found;
  }

  await held();
  const done = work().then(() => true);
  if (force)
    while (!(await Promise.race([done, sleep(LAST_CHANCE, false, { ref: false })])))
      for (const each of await held()) if (wantsRelease(each) && !isOver(each)) await abandon(api, each);
  await done;
  return (await unfinished()).filter(({ status }) => requests.has(status.contract?.rfpUri));
}

const HOLDERS = ['ComputeContract', 'Infra', 'EphemeralInfra', 'Cluster', 'Node', 'NodeClaim'];

function holds(holder: Resource, contract: ComputeContract): boolean {
  const { kind, metadata } = holder;
  const { nodeJoin, vmName } = contract.spec;
  if (metadata.namespace !== contract.metadata.namespace) return false;
  if (kind === 'Cluster') return nodeJoin?.clusterRef.name === metadata.name;
  if (kind === 'Node' || kind === 'NodeClaim') return nodeJoin !== undefined && vmName === metadata.name;
  // Not `isOwnedBy`, whose module would load zod into every command.
  return [contract.metadata, ...(contract.metadata.ownerReferences ?? [])].some(
    ({ uid }) => uid === metadata.uid,
  );
}
