import { TenderError } from '../host/errors.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import { isFinished, obstacleOf, wantsRelease } from '../kinds/contract-phase.ts';
import { unlessGone } from '../store/store.ts';
import type { Api } from './api.ts';
import { contractsOf } from './objects.ts';

/** Sees each state of a contract while a call waits on it. */
export type OnProgress = (contract: ComputeContract) => void;

/** Resolves once the machine is gone, on the bidder's signed word. It does no harm to repeat it. */
export async function releaseContract(
  api: Api,
  contract: ComputeContract,
  onProgress?: OnProgress,
): Promise<void> {
  if (isFinished(contract)) return;
  const { namespace, name, uid } = contract.metadata;
  const contracts = contractsOf(api, namespace);
  const spec = { release: true, releaseRequestedAt: new Date().toISOString() };
  const asked = await contracts.patch(name, { metadata: { uid }, spec }).catch(unlessGone);
  for await (const state of asked ? contracts.followFrom(asked) : []) {
    onProgress?.(state);
    if (isFinished(state)) return;
  }
}

/** Resolves once the machine is ready. Throws as soon as it is clear that it never will be. */
export async function untilHeld(
  api: Api,
  contract: ComputeContract,
  { onProgress, signal }: { onProgress?: OnProgress; signal?: AbortSignal } = {},
): Promise<ComputeContract> {
  if (contract.status.phase === 'Held' && !wantsRelease(contract)) return contract;
  for await (const state of contractsOf(api).followFrom(contract, signal)) {
    onProgress?.(state);
    const obstacle = obstacleOf(state);
    if (obstacle) throw obstacle;
    if (state.status.phase === 'Held') return state;
  }
  throw new TenderError('NotFound', `the contract "${contract.metadata.name}" was deleted`);
}
