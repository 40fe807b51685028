import { TenderError } from '../host/errors.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import { obstacleOf } from '../kinds/contract-phase.ts';
import { extensionTo } from '../kinds/lease-terms.ts';
import type { Api } from './api.ts';
import { type OnProgress, untilHeld } from './contracts.ts';
import { contractsOf } from './objects.ts';

/** Resolves once the bidder has signed that the machine lasts `ttlSeconds` from now. */
export async function extendContract(
  api: Api,
  contract: ComputeContract,
  ttlSeconds: number,
  options: { onProgress?: OnProgress; signal?: AbortSignal } = {},
): Promise<ComputeContract> {
  const { namespace, name, uid } = contract.metadata;
  const contracts = contractsOf(api, namespace);
  const latest = await contracts.find(name);
  const gone = new TenderError('NotFound', `the contract "${name}" was deleted`);
  if (latest?.metadata.uid !== uid) throw gone;
  const extendTo = extensionTo(await untilHeld(api, latest, options), ttlSeconds, Date.now());
  const asked = await contracts.patch(name, { metadata: { uid }, spec: { extendTo } });
  for await (const state of contracts.followFrom(asked, options.signal)) {
    options.onProgress?.(state);
    const { expiresAt = '', extension } = state.status;
    const obstacle = obstacleOf(state);
    if (obstacle) throw obstacle;
    if (Date.parse(expiresAt) >= Date.parse(extendTo)) return state;
    if (state.spec.extendTo !== extendTo)
      throw new TenderError('Conflict', `another extension of "${name}" was asked for meanwhile`, {
        next: `See when it ends with: tender why contract/${name}`,
      });
    const { refusal, failure } = extension ?? {};
    if (refusal && extension?.extendTo === extendTo)
      throw new TenderError(
        refusal.reason,
        `"${name}" still ends at ${expiresAt}: ${refusal.message}`,
        refusal,
      );
    if (failure && state.status.observedGeneration === state.metadata.generation)
      throw new TenderError(failure.reason, `"${name}" still ends at ${expiresAt}: ${failure.message}`, {
        next: `The request stands, and is retried. To see how it goes: tender why contract/${name}`,
      });
  }
  throw gone;
}
