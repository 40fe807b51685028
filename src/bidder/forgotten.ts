import { timestamp } from '../host/clock.ts';
import { Bid } from '../kinds/bid.ts';
import { ComputeVM } from '../kinds/compute-vm.ts';
import { NSID } from '../market/nsid.ts';
import { ownDeals } from '../market/own-deals.ts';
import { authorOf, refOf } from '../market/refs.ts';
import { checkShape, type Receipt } from '../market/shapes.ts';
import { retryOnConflict } from '../store/store.ts';
import { BID_FINALIZER } from './bid-controller.ts';
import { holdsCapacity } from './bid-step.ts';
import { type BidderOptions, bidMetadata } from './context.ts';

/**
 * Ends the sales that have moved on since the backup from which this home was restored. It only writes Bids:
 * their controller then sees to it, as always, that the machine is gone before the termination is signed.
 */
export async function endForgotten(
  { party, object, runtime }: BidderOptions,
  manager: string,
  restoredAt: number,
  signal: AbortSignal,
): Promise<void> {
  const { store, clock, log } = runtime;

  async function square(receipt: Receipt, ended: boolean): Promise<void> {
    const { rfp, accept } = receipt.value;
    const metadata = bidMetadata({ party, object }, rfp);
    const known = await store.get(Bid, metadata);
    if (known && holdsCapacity(known)) {
      // A guest that starts only now is not the one whose address and keys the requester may have.
      const bootedAt = (await store.get(ComputeVM, metadata))?.status.bootedAt ?? '';
      if (known.spec.release || (!ended && Date.parse(bootedAt) < restoredAt)) return;
      const release = { requestedAt: timestamp(clock.now()) };
      return void (await store.patch(Bid, metadata, { spec: { release } }, { manager }));
    }
    if (ended || known?.status.phase === 'Ended') return;

    // Asked so long ago that it is never judged.
    const spec = {
      rfp: refOf(rfp),
      requesterDid: authorOf(accept),
      askedAt: timestamp(0),
      accept: refOf(accept),
    };
    const bid =
      known ??
      (await store.create(
        Bid,
        { metadata: { ...metadata, finalizers: [BID_FINALIZER] }, spec },
        { manager },
      ));
    const status = {
      phase: 'Won' as const,
      receipt: refOf(receipt),
      reason: 'Restored',
      message: 'the home was restored from a backup that is older than this sale',
      finishedAt: null,
    };
    const patch = { metadata: { resourceVersion: bid.metadata.resourceVersion }, status };
    await store.patch(Bid, metadata, patch, { manager, subresource: 'status' });
    // Only a change of the spec wakes the controller.
    await store.patch(
      Bid,
      metadata,
      { spec: { accept: refOf(accept), askedAt: timestamp(clock.now()) } },
      { manager },
    );
    log.warn({ rfp: rfp.uri, bid: metadata.name }, 'ending a sale that was made after the backup');
  }

  for (const { record, ended } of await ownDeals(party, 'sold', restoredAt, signal)) {
    signal.throwIfAborted();
    await retryOnConflict(() => square(checkShape(NSID.receipt, record), ended));
  }
}
