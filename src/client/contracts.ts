import { TenderError } from '../host/errors.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import {
  describeAbandoned,
  isAbandoned,
  isFinished,
  obstacleOf,
  wantsRelease,
} from '../kinds/contract-phase.ts';
import { unlessGone } from '../store/store.ts';
import { abandon, LAST_CHANCE } from './abandon.ts';
import type { Api } from './api.ts';
import { contractsOf } from './objects.ts';

/** Sees each state of a contract while a call waits on it. */
export type OnProgress = (contract: ComputeContract) => void;

/**
 * Resolves to nothing once the machine is gone, on the bidder's signed word. It does no harm to repeat it.
 * If the contract is abandoned instead, it resolves to that with `force`, and otherwise throws `Abandoned`.
 */
export async function releaseContract(
  api: Api,
  contract: ComputeContract,
  onProgress?: OnProgress,
  { force = false } = {},
): Promise<ComputeContract | undefined> {
  if (isFinished(contract)) return;
  const { namespace, name, uid } = contract.metadata;
  const contracts = contractsOf(api, namespace);
  const spec = { release: true, releaseRequestedAt: new Date().toISOString() };
  const asked = await contracts.patch(name, { metadata: { uid }, spec }).catch(unlessGone);
  if (!asked) return;
  let last = asked;
  const patience = new AbortController();
  let timer: NodeJS.Timeout | undefined;
  try {
    for await (last of contracts.followFrom(asked, patience.signal)) {
      onProgress?.(last);
      if (isFinished(last)) return;
      if (force || isAbandoned(last)) timer ??= setTimeout(() => patience.abort(), LAST_CHANCE);
    }
  } catch (error) {
    if (!patience.signal.aborted) throw error;
  } finally {
    clearTimeout(timer);
  }
  if (force) return abandon(api, last);
  if (!isAbandoned(last)) return;
  const { reason, message, next } = describeAbandoned(last, Date.now());
  throw new TenderError(reason, `"${name}" is abandoned: ${message}`, { next });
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
