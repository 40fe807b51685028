import { expect, test } from 'vitest';
import { Pod } from '../../src/clusters/kubernetes.ts';
import { eventually, nodeWorld } from '../support/nodes.ts';
import { key } from '../support/runtime.ts';

/** One node's whole life, with a crash in place of the daemon's write number `fatal`, and so after the one before. */
async function live(fatal) {
  const world = await nodeWorld();
  let writes = 0;
  let restarted;
  world.intercept = ({ isWrite }) => {
    if (isWrite && ++writes === fatal) restarted = world.crash().then(() => world.start());
  };
  await world.run('web');
  await world.tenant.delete(Pod, key('web'));
  await eventually(world.remains).toEqual([]);
  world.intercept = () => {};
  await restarted;
  expect(world.market.rentals, `after a crash at write ${fatal}`).toBe(1);
  await world.crash();
  return restarted !== undefined;
}

test('one pod rents one machine and leaves nothing, between whichever two writes the daemon crashes', async () => {
  let fatal = 1;
  while (await live(fatal)) fatal++;
  expect(fatal).toBeGreaterThan(30);
});
