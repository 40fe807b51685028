import { Api } from '../src/client/api.ts';
import { objectsOf } from '../src/client/objects.ts';
import { rent } from '../src/client/rent.ts';
import type { Bidder } from '../src/kinds/parties.ts';
import type { BenchHome } from './home.ts';

/** Starts a local market whose bidders each have room for thousands of machines. */
export async function roomyMarket({ home, tender }: BenchHome, bidders = 1): Promise<void> {
  await tender(`up --bidders ${bidders}`);
  const capacity = { cpus: 10_000, mem: '10000G', disk: '100000G' };
  await objectsOf<Bidder>(new Api({ home }), 'bidders').patch('local-1', { spec: { capacity } });
  await tender('up');
}

/** In milliseconds: from the request until the termination has been verified. */
export async function wholeRental(home: string): Promise<number> {
  const began = performance.now();
  await (await rent({ home })).release();
  return performance.now() - began;
}
