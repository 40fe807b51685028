import { MINUTE } from '../../src/host/clock.ts';
import { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { isFinished } from '../../src/kinds/contract-phase.ts';
import { Violation } from '../world/world.ts';
import { createMarket, windDown } from './market.ts';
import { BY_USER, keyOf } from './parties.ts';
import { bundleFor } from './secrecy.ts';

/**
 * One rental with secrets, with no fault but the crash that the run asks for. There are two bidders, so that the rental
 * has no excuse to fail, and so that a second machine could be rented.
 */
export async function rental(world) {
  const market = await createMarket(world, { bidders: [{}, {}] });
  const { disk, secrets } = market.requester;
  await market.start();
  const path = 'rentals/a/1';
  secrets.set(`default/${path}`, { bundle: JSON.stringify(bundleFor(path)) });
  await disk.store.create(ComputeContract, { metadata: keyOf('a'), spec: { secretsRef: { path } } }, BY_USER);
  const contract = () => disk.get(ComputeContract, 'a');
  await world.until(() => contract().status.phase === 'Held' || isFinished(contract()), 10 * MINUTE);
  const { phase, message } = contract().status;
  if (phase !== 'Held') throw new Violation('a rental outlasts one crash', `it is ${phase}: ${message}`);
  await windDown(market);
}
