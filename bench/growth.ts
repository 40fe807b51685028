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

const SIZES = [
  { finished: 1000, held: 100 },
  { finished: 10_000, held: 1000 },
];
const IN_FLIGHT = 32;
/** Long enough to hold a heartbeat. */
const IDLE_SECONDS = 60;

export async function growth(dir: string): Promise<Figure[]> {
  const command = await hollowPackage(dir);
  const figures: Figure[] = [];
  async function grow(home: BenchHome): Promise<void> {
    await roomyMarket(home);
    let has = { finished: 0, held: 0 };
    for (const size of SIZES) {
      await rateOf(size.finished - has.finished, IN_FLIGHT, () => wholeRental(home.home));
      await rateOf(size.held - has.held, IN_FLIGHT, () => rent({ home: home.home, hold: true }));
      has = size;
      const found = await withHome(dir, (empty) => compare(home, empty), command);
      figures.push(
        ...found.map((each) => ({ ...each, what: `${size.finished} + ${size.held}: ${each.what}` })),
      );
    }
  }
  await withHome(dir, grow, command);
  return figures;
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
