import { expect, onTestFinished, test } from 'vitest';
import { key, ME, testRuntime } from '../../../test/support/runtime.ts';
import { reasonOf } from '../../kinds/cluster-phase.ts';
import { Cluster } from '../../kinds/cluster.ts';
import { ControlPlanes } from './control-planes.ts';

const SERVING = 'ProcessGroupServing';

/** Planes that are ready at once, on a host with room for two. The clock stands still. */
function smallHost() {
  const runtime = testRuntime();
  const running = new Set();
  const due = new Set();
  const host = {
    room: 2,
    uids: () => [...running],
    folderOf: (uid) => ({ running: () => Number(running.has(uid)), halt: async () => running.delete(uid) }),
    open: async (cluster) => ({
      cluster,
      get renewalDue() {
        return due.delete(cluster.metadata.name) ? 0 : Infinity;
      },
      async advance() {
        running.add(cluster.metadata.uid);
        return { phase: 'Ready', reason: SERVING, message: 'serving' };
      },
      close() {},
    }),
  };
  async function start() {
    const planes = new ControlPlanes({ runtime, vault: { workspace() {} }, host, nodes: { onChange() {} } });
    onTestFinished(() => planes.stop());
    await planes.start();
    return planes;
  }
  const create = (name) =>
    runtime.store.create(Cluster, { metadata: key(name), spec: { running: true } }, ME);
  const reasons = async () => (await runtime.store.list(Cluster)).items.map(reasonOf);
  return { ...runtime, running, due, start, create, reasons };
}

test('a cluster that the host has no memory for says so, and starts when another stops', async () => {
  const { store, running, start, create, reasons } = smallHost();
  for (const name of ['a', 'b', 'c']) await create(name);
  await start();
  await expect.poll(reasons).toEqual([SERVING, SERVING, 'HostFull']);
  expect(running.size).toBe(2);
  await store.patch(Cluster, key('a'), { spec: { running: false } }, ME);
  await expect.poll(reasons).toEqual(['Stopped', SERVING, SERVING]);
});

test('a cluster keeps its room through a restart of the daemon and a renewal of its certificates', async () => {
  const { clock, due, start, create, reasons } = smallHost();
  const planes = await start();
  for (const name of ['b', 'c']) await create(name);
  await expect.poll(reasons).toEqual([SERVING, SERVING]);
  await planes.stop();
  await create('a');
  await start();
  await expect.poll(reasons).toEqual(['HostFull', SERVING, SERVING]);
  due.add('b');
  await expect.poll(() => clock.advance(20).then(() => due.size)).toBe(0);
  await expect.poll(() => clock.advance(20).then(reasons)).toEqual(['HostFull', SERVING, SERVING]);
});
