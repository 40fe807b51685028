// A home with a long history and many machines, beside an empty one. Every contract is really traded; the guests cost nothing.
import { setTimeout as pause } from 'node:timers/promises';
import { Api } from '../src/client/api.ts';
import { contractsOf } from '../src/client/objects.ts';
import { rent } from '../src/client/rent.ts';
import { ARCHIVE_AFTER } from '../src/control/retention.ts';
import { hollowPackage } from './hollow.ts';
import { type BenchHome, withHome } from './home.ts';
import { rateOf } from './load.ts';
import { type Figure, medians } from './measure.ts';
import { roomyMarket, wholeRental } from './roomy.ts';
import { residentMiB, SETTLE_SECONDS } from './usage.ts';

const TENTH = { finished: 1000, held: 100 };
const WHOLE = { finished: 10_000, held: 1000 };
const IN_FLIGHT = 32;
/** Long enough to hold a heartbeat. */
const IDLE_SECONDS = 60;

export const growth = (dir: string) => growTo(TENTH, dir);
export const longGrowth = (dir: string) => growTo(WHOLE, dir);

async function growTo({ finished, held }: typeof TENTH, dir: string): Promise<Figure[]> {
  const command = await hollowPackage(dir);
  async function grow(bench: BenchHome): Promise<Figure[]> {
    const { home } = bench;
    await roomyMarket(bench);
    await rateOf(finished, IN_FLIGHT, () => wholeRental(home));
    await rateOf(held, IN_FLIGHT, () => rent({ home, hold: true }));
    return withHome(dir, (empty) => compare(bench, empty), command);
  }
  const figures = await withHome(dir, grow, command);
  return figures.map((each) => ({ ...each, what: `${finished} + ${held}: ${each.what}` }));
}

async function compare(grown: BenchHome, empty: BenchHome): Promise<Figure[]> {
  await roomyMarket(empty);
  const both = (rounds: number, measure: (home: BenchHome) => Promise<number>) =>
    medians(rounds, { grown: () => measure(grown), empty: () => measure(empty) });
  const memoryOf = async (home: BenchHome) => residentMiB(await home.daemonPid());

  await pause(ARCHIVE_AFTER + SETTLE_SECONDS * 1000);
  const memory = await both(1, memoryOf);
  // Restarts come before the rentals, so that neither daemon's code is the warmer.
  const restart = await both(3, async ({ tender }) => {
    await tender('down --keep');
    return (await tender('up')).ms;
  });
  await pause(SETTLE_SECONDS * 1000);
  const [inGrown, inEmpty] = await Promise.all([idleWrites(grown), idleWrites(empty)]);
  const rental = await both(41, ({ home }) => wholeRental(home));

  const beside = (pair: typeof rental) => ({
    value: pair.grown,
    floor: { value: pair.empty, of: 'an empty home' },
  });
  return [
    { what: 'one more rental', unit: 'ms', ...beside(rental), target: 1.2 * rental.empty },
    { what: 'restart to ready', unit: 'ms', ...beside(restart), target: 3000 },
    { what: 'resident memory', unit: 'MiB', ...beside(memory), target: 400 },
    { what: 'idle writes', unit: '/min', ...beside({ grown: inGrown, empty: inEmpty }), target: inEmpty },
  ];
}

/** The embedded store has one version for all kinds, which each write raises by one. */
async function idleWrites({ home }: BenchHome): Promise<number> {
  const version = async () =>
    Number((await contractsOf(new Api({ home })).list({ name: 'none' })).metadata.resourceVersion);
  const before = await version();
  await pause(IDLE_SECONDS * 1000);
  return (await version()) - before;
}
