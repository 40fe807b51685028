import { MINUTE } from '../../src/host/clock.ts';
import { LONGEST_DELAY } from '../world/network.ts';
import { checkAlways } from './always.ts';
import { checkAtRest } from './at-rest.ts';
import { deleteAll } from './commands.ts';
import { checkLeases } from './leases.ts';
import { Ledger } from './ledger.ts';
import { addBidder, addRequester } from './parties.ts';
import { checkSecrecy } from './secrecy.ts';
import { checkUsage } from './usage.ts';

/** Covers the longest freeze, and then a request's whole life and the longest backoff. */
const TIME_TO_SETTLE = 30 * MINUTE;

/** A requester and its bidders, who trust each other. Nothing runs until `start()`, so that programs can be added. */
export async function createMarket(world, { requester: spec, bidders: specs = [{}] } = {}) {
  const requester = await addRequester(world, spec);
  const bidders = [];
  for (const each of specs) {
    const bidder = await addBidder(world, `bidder${bidders.length + 1}`, each);
    world.atmosphere.vouch(bidder, requester);
    world.atmosphere.vouch(requester, bidder);
    bidders.push(bidder);
  }
  const start = () => Promise.all([requester, ...bidders].map((host) => host.start()));
  const ledger = new Ledger({ world, requester, bidders });
  const market = { world, requester, bidders, ledger, start };
  for (const check of [checkAlways, checkSecrecy, checkLeases, checkAtRest]) check(market);
  return market;
}

/** The faults stop, and the market must come to rest: first as its users left it, and then with everything deleted. */
export async function windDown(market) {
  const { world } = market;
  world.calm();
  await world.sleep(LONGEST_DELAY);
  await world.settle(TIME_TO_SETTLE);
  await deleteAll(market);
  await world.settle(TIME_TO_SETTLE);
  // A call that was under way when its host froze times out as that thaws, and a read could share it.
  await world.until(
    () => world.hosts.every((host) => host.frozenUntil + LONGEST_DELAY < world.now),
    Infinity,
  );
  await checkUsage(market);
}
