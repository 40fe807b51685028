import type { StrongRef } from '../atproto/records.ts';
import { hasReason } from '../host/errors.ts';
import { ComputeContract } from '../kinds/compute-contract.ts';
import { withdrawAccept } from '../market/accept.ts';
import { findEvent } from '../market/events.ts';
import { NSID } from '../market/nsid.ts';
import { ownDeals } from '../market/own-deals.ts';
import { read } from '../market/read.ts';
import { findReceipt } from '../market/receipt.ts';
import { authorOf, refOf } from '../market/refs.ts';
import { readRfp } from '../market/rfp.ts';
import { MAX_SKEW } from '../market/usage.ts';
import type { Bidders } from './bidders.ts';
import type { RequesterOptions } from './context.ts';
import { requestEnd } from './holding.ts';

/** Gives back the machines that were rented after the backup from which this home was restored. No contract answers for them. */
export async function releaseForgotten(
  { party, runtime }: RequesterOptions,
  bidders: Bidders,
  restoredAt: number,
  signal: AbortSignal,
): Promise<void> {
  const deals = await ownDeals(party, 'rented', restoredAt, signal);
  // Of all workspaces, since they share an account. A contract has its bid before there is an accept for it.
  const { items } = await runtime.store.list(ComputeContract);
  const known = new Set(items.map(({ status }) => status.contract?.bid?.uri));

  async function release(ref: StrongRef): Promise<void> {
    const accept = await read(party, NSID.accept, ref);
    const { bid, rfp } = accept.value;
    if (known.has(bid.uri)) return;
    const { role, expiresAt = '', lease } = (await readRfp(party, rfp)).vm.value;
    if (!lease && Date.parse(expiresAt) + MAX_SKEW < runtime.clock.now()) return;
    let receipt = await findReceipt(party, authorOf(bid), accept);
    if (!receipt) await withdrawAccept(party, accept);
    receipt ??= await findReceipt(party, authorOf(bid), accept);
    if (!receipt || (await findEvent(party, authorOf(bid), receipt, { type: NSID.terminated }))) return;
    runtime.log.warn(
      { contract: role, rfp: rfp.uri },
      'releasing a machine that was rented after the backup',
    );
    await requestEnd(party, bidders, refOf(receipt));
  }

  // One bidder that is away must not keep the others' machines running.
  const failures: unknown[] = [];
  for (const { record, ended } of deals) {
    signal.throwIfAborted();
    if (!ended)
      await release(record).catch(
        (error: unknown) => hasReason(error, 'InvalidRecord') || failures.push(error),
      );
  }
  if (failures.length > 0) throw failures[0];
}
