import { isDeepStrictEqual } from 'node:util';
import { NSID } from '../../src/market/nsid.ts';
import { readUsage } from '../../src/market/usage-reader.ts';
import { Violation } from '../world/world.ts';

/** Each side reads its usage as `tender usage` does. For a market that is at rest. */
export async function checkUsage({ world, requester, bidders }) {
  const read = (host, side) => readUsage(host.process.party, side, { since: 0, until });
  // Past any clock that was ahead.
  const until = world.now + 3_600_000;
  const [rented, ...sales] = await Promise.all([
    read(requester, 'rented'),
    ...bidders.map((each) => read(each, 'sold')),
  ]);
  for (const [index, sold] of sales.entries()) {
    const { did, name } = bidders[index];
    const { peer: _, period: _period, ...bought } = rented.rows.find(({ peer }) => peer === did) ?? {};
    const { length: receipts } = world.atmosphere.records(did, NSID.receipt);
    const [problem] = [...rented.problems, ...sold.problems];
    const fault =
      problem?.message ||
      (sold.total.rentals !== receipts && `${name} counts ${sold.total.rentals} of ${receipts} rentals`) ||
      (receipts > 0 &&
        !isDeepStrictEqual(bought, sold.total) &&
        `${name} sold ${JSON.stringify(sold.total)}, and the requester rented ${JSON.stringify(bought)}`);
    if (fault) throw new Violation('both sides agree on usage', fault);
  }
}
