import { expect, test } from 'vitest';
import { startMarket } from './support/market.ts';

/** Kills `side` at its write number `n`. Resolves `restarted` once it is back. */
function crashAt(side, n, moment) {
  const crash = { restarted: undefined };
  let writes = 0;
  side.onWrite = async (write) => {
    if (++writes !== n) return write();
    side.onWrite = undefined;
    const written = moment === 'after' && write().catch(() => {});
    crash.restarted = side.restart();
    await written;
    throw new Error('the process is dead');
  };
  return crash;
}

test.each([
  ['requester', 'before'],
  ['requester', 'after'],
  ['bidder', 'before'],
  ['bidder', 'after'],
])(
  'a %s that dies just %s any write starts one machine and leaves none',
  { timeout: 120_000 },
  async (who, moment) => {
    const market = await startMarket({ bidders: [{ maxConcurrentGuests: 1 }] });
    const { driver, terminations } = market.bidder;
    for (let n = 1, crashed = true; crashed; n++) {
      const name = `write-${n}`;
      const crash = crashAt(market[who], n, moment);
      const outcome = async () => {
        await crash.restarted;
        const { phase, reason } = await market.status(name);
        return { name, phase, reason, running: driver.machines.size };
      };
      await market.ask({}, name);
      await market.eventually(outcome).toEqual({ name, phase: 'Held', reason: 'Held', running: 1 });
      await market.release(name);
      await market.eventually(outcome).toMatchObject({ name, phase: 'Released' });
      expect(await outcome()).toEqual({ name, phase: 'Released', reason: 'Released', running: 0 });
      await market.expectNothingLeft();
      market[who].onWrite = undefined;
      await crash.restarted;
      expect(driver.started).toHaveLength(n);
      expect(await terminations()).toHaveLength(n);
      crashed = crash.restarted !== undefined;
    }
    expect(driver.started.length).toBeGreaterThan(8);
  },
);
