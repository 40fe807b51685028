import { protocolWork, WHOLE_RENTAL } from './floors.ts';
import { hollowPackage } from './hollow.ts';
import { withHome } from './home.ts';
import { rateOf } from './load.ts';
import { type Figure, medians } from './measure.ts';
import { roomyMarket, wholeRental } from './roomy.ts';
import { cpuMs } from './usage.ts';

const [ROUNDS, RENTALS, IN_FLIGHT] = [3, 200, 32];

/** Whole rentals, side by side, of guests that cost nothing. One daemon is both sides and their servers. */
export async function throughput(dir: string): Promise<Figure[]> {
  const protocol = await protocolWork(dir, WHOLE_RENTAL);
  return withHome(
    dir,
    async (bench) => {
      await roomyMarket(bench);
      const pid = await bench.daemonPid();
      const rentals = () => rateOf(RENTALS, IN_FLIGHT, () => wholeRental(bench.home));
      await rentals();
      const before = cpuMs(pid);
      const rate = await medians(ROUNDS, { rentals, protocol: () => rateOf(RENTALS / 10, 1, protocol) });
      return [
        {
          what: `whole rentals, ${IN_FLIGHT} in flight`,
          value: rate.rentals,
          unit: '/s',
          floor: { value: rate.protocol, of: 'their signatures and synced writes, in turn' },
          target: 50,
          moreIsBetter: true,
        },
        {
          what: "the daemon's CPU time for each",
          value: (cpuMs(pid) - before) / (ROUNDS * RENTALS),
          unit: 'ms',
        },
      ];
    },
    await hollowPackage(dir),
  );
}
