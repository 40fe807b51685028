// Absences that last longer than any in a random run.
import { HOUR, MINUTE } from '../../src/host/clock.ts';
import { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { Infra } from '../../src/kinds/infra.ts';
import { Violation } from '../world/world.ts';
import { rent } from './commands.ts';
import { createMarket, windDown } from './market.ts';
import { BY_USER, keyOf } from './parties.ts';

async function expectWithin(world, limit, what, holds) {
  if (!(await world.until(holds, limit))) throw new Violation(what, `not within ${limit / MINUTE} minutes`);
}

const site = ({ requester }, entry) =>
  requester.disk.store.create(
    Infra,
    { metadata: keyOf('site'), spec: { contracts: [{ name: 'x', state: 'Requested', ...entry }] } },
    BY_USER,
  );

export const ABSENCES = {
  /** The short lease lapses, and the held machine runs on. */
  async 'vanished-renter'(world) {
    const market = await createMarket(world);
    const { requester, ledger } = market;
    await market.start();
    await rent(market, 'short', { spec: { graceSeconds: 60 } });
    await rent(market, 'held', { spec: {} });
    await world.sleep(world.random.span(3 * MINUTE, 6 * MINUTE));
    const running = () =>
      ledger.running
        .map(({ contract }) => contract.object.metadata.name)
        .toSorted()
        .join();
    await expectWithin(world, 0, 'a lease that is renewed lasts', () => running() === 'held,short');
    requester.crash('for long', 20 * MINUTE);
    await expectWithin(
      world,
      3 * MINUTE,
      'a renter who vanishes frees the machine',
      () => running() === 'held',
    );
    await windDown(market);
  },

  async 'dark-bidder'(world) {
    const market = await createMarket(world, { bidders: [{}, {}] });
    const { requester, ledger } = market;
    const isHeld = () => requester.disk.get(ComputeContract, 'infra-site-x')?.status.phase === 'Held';
    await market.start();
    await site(market, { restartPolicy: 'OnFailure' });
    await expectWithin(world, MINUTE, 'an entry is rented', isHeld);
    ledger.running[0].bidder.crash('for long', HOUR / 2);
    const isReplaced = () => ledger.running.length === 2 && isHeld();
    await expectWithin(world, 20 * MINUTE, "a dark bidder's machine is replaced", isReplaced);
    await windDown(market);
  },
};
