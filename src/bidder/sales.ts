import { Bid } from '../kinds/bid.ts';
import { ComputeVM } from '../kinds/compute-vm.ts';
import type { Bidder } from '../kinds/parties.ts';
import { sizeOf } from '../kinds/quantity.ts';
import type { Sale, Stock } from '../kinds/sales.ts';
import { type Store, UNARCHIVED } from '../store/store.ts';
import { holdsCapacity } from './bid-step.ts';
import { Capacity } from './capacity.ts';
import { selectorOf } from './context.ts';

/** What a Bidder has sold. It is read from the store, since guests run whether or not their Bidder does. */
export async function salesOf(
  store: Store,
  bidder: Bidder,
  ownDids: string[],
): Promise<{ stock: Stock; items: Sale[] }> {
  const { namespace, name } = bidder.metadata;
  const capacity = new Capacity(bidder.spec);
  const items: Sale[] = [];
  const bids = await store.list(Bid, { ...UNARCHIVED, ...selectorOf(bidder) });
  for (const { metadata, spec, status } of bids.items.filter(holdsCapacity)) {
    if (!status.vm) continue;
    const vm = await store.get(ComputeVM, metadata);
    const size = sizeOf(status.vm);
    if (!vm?.status.result) capacity.reserve(metadata.name, size);
    items.push({
      namespace,
      name: metadata.name,
      bidder: name,
      phase: spec.release ? 'Releasing' : (vm?.status.phase ?? 'Pending'),
      role: vm?.spec.vm.role,
      renter: {
        did: spec.requesterDid,
        own: ownDids.includes(spec.requesterDid),
        operators: status.operators,
      },
      ...size,
      backend: status.backend,
      createdAt: (vm?.metadata ?? metadata).creationTimestamp,
      expiresAt: status.expiresAt,
    });
  }

  const total = { ...capacity.total, guests: bidder.spec.maxConcurrentGuests };
  const used = capacity.used();
  const left = (part: keyof typeof used) => Math.max(0, (total[part] ?? 0) - used[part]);
  const free = {
    cpus: left('cpus'),
    mem: left('mem'),
    disk: left('disk'),
    guests: total.guests && left('guests'),
  };
  const closed = capacity.closed || bidder.metadata.deletionTimestamp;
  const state = !bidder.status.ready
    ? 'Down'
    : !closed
      ? 'Selling'
      : items.length > 0
        ? 'Draining'
        : 'Drained';
  return { stock: { namespace, name, did: bidder.status.did, state, total, used, free }, items };
}
