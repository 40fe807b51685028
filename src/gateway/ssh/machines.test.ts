import { expect, onTestFinished, test } from 'vitest';
import { ME, quiet, testRuntime } from '../../../test/support/runtime.ts';
import { MINUTE, timestamp } from '../../host/clock.ts';
import { ComputeContract } from '../../kinds/compute-contract.ts';
import { KEEP_SECONDS, KEPT_UNTIL, Machines } from './machines.ts';

const server = {
  metadata: { namespace: 'default' },
  spec: { machine: {}, keepSeconds: 600, maxKeepSeconds: 3600 },
};
const dev = { namespace: 'alice', name: 'dev' };

async function setUp(runtime = testRuntime()) {
  const { store, clock } = runtime;
  const machines = new Machines(runtime, server);
  let isStopped = false;
  const stop = () => ((isStopped = true), machines.stop({ forGood: false }));
  onTestFinished(async () => void (isStopped || (await Promise.all([stop(), clock.advance(5000)]))));
  await machines.start().then(quiet);
  async function connect(wish = { name: 'dev' }) {
    const over = new AbortController();
    await machines.hold({ workspace: 'alice', store }, wish, over.signal);
    return () => (over.abort(), quiet());
  }
  async function isReleasedAfter(ms) {
    await clock.advance(ms).then(quiet);
    return (await store.get(ComputeContract, dev)).spec.release === true;
  }
  return { ...runtime, runtime, stop, connect, isReleasedAfter };
}

test("a named machine's idle time runs from its last disconnect", async () => {
  const { connect, isReleasedAfter } = await setUp();
  const [first, second] = [await connect(), await connect()];
  await first();
  expect(await isReleasedAfter(20 * MINUTE)).toBe(false);
  await second();
  expect(await isReleasedAfter(9 * MINUTE)).toBe(false);
  const third = await connect({ name: 'dev', keepSeconds: 120 });
  await third();
  expect(await isReleasedAfter(2 * MINUTE - 1)).toBe(false);
  expect(await isReleasedAfter(1)).toBe(true);
});

test('a restart does not put the deadline off', async () => {
  const { runtime, stop, connect, isReleasedAfter } = await setUp();
  const leave = await connect();
  await leave();
  await stop();
  expect(await isReleasedAfter(9 * MINUTE)).toBe(false);
  await setUp(runtime);
  expect(await isReleasedAfter(MINUTE - 1)).toBe(false);
  expect(await isReleasedAfter(1)).toBe(true);
});

test("a member who edits the marks still gets no more than the operator's maximum", async () => {
  const { store, clock, connect, isReleasedAfter } = await setUp();
  const leave = await connect();
  const annotations = { [KEEP_SECONDS]: '1e9', [KEPT_UNTIL]: timestamp(clock.now() + 999 * MINUTE) };
  await store.patch(ComputeContract, dev, { metadata: { annotations } }, ME);
  await leave();
  expect(await isReleasedAfter(59 * MINUTE)).toBe(false);
  expect(await isReleasedAfter(MINUTE)).toBe(true);
});

test('a machine that no login rented is left as it is', async () => {
  const { store, connect, isReleasedAfter } = await setUp();
  await store.create(ComputeContract, { metadata: dev }, ME);
  const leave = await connect({ name: 'dev', keepSeconds: 1 });
  await leave();
  expect(await isReleasedAfter(MINUTE)).toBe(false);
});
