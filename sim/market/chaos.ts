import { MINUTE } from '../../src/host/clock.ts';
import { chooseFaults, mishap } from '../world/faults.ts';
import { command } from './commands.ts';
import { createMarket, windDown } from './market.ts';

/** A small market, in which users do anything and anything goes wrong. */
export async function chaos(world) {
  const { random } = world;
  const bidders = Array.from({ length: random.pick([1, 2, 2, 3]) }, () => ({
    capacity: { cpus: random.int(2, 4), mem: '16G', disk: '200G' },
    maxConcurrentGuests: random.pick([1, undefined, undefined]),
  }));
  const market = await createMarket(world, {
    bidders,
    requester: { darkAfterSeconds: random.pick([60, 300]) },
  });
  await market.start();
  chooseFaults(world);
  const mishaps = random.pick([0, 0.2, 0.4]);
  for (let turns = random.int(4, 10); turns > 0; turns--) {
    if (random.chance(mishaps)) mishap(world);
    else await command(market);
    await world.sleep(random.chance(0.15) ? 0 : random.span(50, MINUTE));
  }
  await windDown(market);
}
