import { rent } from '../src/client/rent.ts';
import { hollowPackage } from './hollow.ts';
import { withHome } from './home.ts';
import { type Figure, medians } from './measure.ts';
import { roomyMarket, wholeRental } from './roomy.ts';
import { residentMiB } from './usage.ts';

const GUESTS = 100;
const BIDDERS = 50;
const ROUNDS = 11;

export async function breadth(dir: string): Promise<Figure[]> {
  return [...(await manyGuests(dir)), await manyBidders(dir)];
}

function manyGuests(dir: string): Promise<Figure[]> {
  return withHome(dir, async (bench) => {
    await roomyMarket(bench);
    const { home } = bench;
    const { alone } = await medians(ROUNDS, { alone: () => wholeRental(home) });
    const pid = await bench.daemonPid();
    const before = residentMiB(pid);

    const began = performance.now();
    const machines = await Promise.all(Array.from({ length: GUESTS }, () => rent({ home })));
    const held = performance.now();
    const answers = await Promise.all(machines.map((machine) => machine.exec(['hostname'])));
    if (new Set(answers.map(({ stdout }) => stdout)).size !== GUESTS)
      throw new Error('not every guest answered');
    const memory = residentMiB(pid);
    const releasing = performance.now();
    await Promise.all(machines.map((machine) => machine.release()));

    return [
      {
        what: `${GUESTS} real guests at once, held and released`,
        value: held - began + performance.now() - releasing,
        unit: 'ms',
        floor: { value: GUESTS * alone, of: 'one after another' },
      },
      {
        what: "the daemon's memory meanwhile",
        value: memory,
        unit: 'MiB',
        floor: { value: before, of: 'before' },
      },
    ];
  });
}

async function manyBidders(dir: string): Promise<Figure> {
  const command = await hollowPackage(dir);
  const withMarket = <T>(bidders: number, use: (home: string) => Promise<T>) =>
    withHome(dir, (bench) => roomyMarket(bench, bidders).then(() => use(bench.home)), command);
  const ms = await withMarket(1, (one) =>
    withMarket(BIDDERS, (many) =>
      medians(ROUNDS, { one: () => wholeRental(one), many: () => wholeRental(many) }),
    ),
  );
  return {
    what: `a rental among ${BIDDERS} bidders`,
    value: ms.many,
    unit: 'ms',
    floor: { value: ms.one, of: 'with one' },
  };
}
