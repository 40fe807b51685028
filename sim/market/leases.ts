import { SECOND } from '../../src/host/clock.ts';
import { Bid } from '../../src/kinds/bid.ts';
import { firstFault, nameOf } from './ledger.ts';

/** A bidder cannot tell a small step of its clock from time that has passed. */
const UNNOTICED_STEP = 10 * SECOND;

/** A machine is its renter's for as long as the renter was told. */
export function checkLeases({ world, bidders, ledger }) {
  let broken;
  /** By the URI of the bid. */
  const [expiries, heardAt] = [new Map(), new Map()];
  for (const bidder of bidders) {
    bidder.disk.listeners.push(({ before, object: { kind, metadata, spec, status } }) => {
      if (kind !== Bid.kind || !before || !status.expiresAt) return;
      const { uri } = status.bid;
      if (status.expiresAt < before.status.expiresAt)
        broken ??= `the expiry of ${metadata.name} has moved back`;
      if (status.expiresAt > before.status.expiresAt) world.count('lease: extended');
      expiries.set(uri, status.expiresAt);
      if (spec.renewedAt !== before.spec.renewedAt) world.count('lease: renewed');
      if (spec.renewedAt !== before.spec.renewedAt || !heardAt.has(uri)) heardAt.set(uri, world.now);
      if (spec.release?.reason !== 'lease_lapsed' || before.spec.release) return;
      const silence = world.now - heardAt.get(uri);
      if (silence < status.lease.graceSeconds * SECOND - UNNOTICED_STEP)
        broken ??= `the lease of ${metadata.name} lapsed ${silence} ms after a renewal`;
    });
  }

  world.always(
    'a lease lasts as long as was agreed',
    () =>
      broken ??
      firstFault(ledger.running, (machine) => {
        const [believed, sold] = [machine.contract.object.status.expiresAt, expiries.get(machine.bid)];
        return believed > sold && `${nameOf(machine)} is sold until ${sold}, and held until ${believed}`;
      }),
  );
}
