import { HOUR } from '../../src/host/clock.ts';
import { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { Violation } from '../world/world.ts';
import { createMarket } from './market.ts';
import { BY_USER, keyOf } from './parties.ts';

/** One rental, with no fault but the crash that the run asks for. */
export async function rental(world) {
  const { requester, start } = await createMarket(world);
  await start();
  const { disk } = requester;
  await disk.store.create(ComputeContract, { metadata: keyOf('a'), spec: {} }, BY_USER);
  if (!(await world.until(() => disk.get(ComputeContract, 'a').status.phase === 'Held', HOUR)))
    throw new Violation('a rental is held', 'it is not');
  await disk.store.delete(ComputeContract, keyOf('a'));
  world.atRest('every deletion finishes', () => disk.get(ComputeContract, 'a') && 'the contract is there');
  await world.settle(HOUR);
}
