import { expect, onTestFinished, test } from 'vitest';
import { key, ME, quiet, testRuntime } from '../../test/support/runtime.ts';
import { HOUR, MINUTE, SECOND, timestamp } from '../host/clock.ts';
import { ComputeContract } from '../kinds/compute-contract.ts';
import { UNARCHIVED } from '../store/store.ts';
import { Controller } from './controller.ts';
import { ARCHIVE_AFTER, Retention } from './retention.ts';

const a = key('a');

/** A contract that has just finished, and is kept for ten hours. */
async function setUp({ archive = true } = {}) {
  const runtime = testRuntime();
  const { store, clock } = runtime;
  await store.create(ComputeContract, { metadata: a, spec: { ttlSecondsAfterFinished: 36_000 } }, ME);
  const finishedAt = timestamp(clock.now());

  async function start() {
    const stopping = new AbortController();
    const controller = new Controller(runtime, ComputeContract, {
      name: 'test',
      selector: UNARCHIVED,
      finalizer: 'test.example/kept',
      reconcile: async (contract) =>
        contract.metadata.deletionTimestamp
          ? undefined
          : retention.keep(contract, finishedAt, contract.spec.ttlSecondsAfterFinished * SECOND, { archive }),
    });
    const retention = new Retention(runtime, ComputeContract, controller);
    const stop = () => (stopping.abort(), controller.stop());
    onTestFinished(stop);
    await controller.start();
    void retention.run(stopping.signal);
    await quiet();
    return { stop, isCached: () => controller.cache.get(a) !== undefined };
  }

  return {
    store,
    start,
    isStored: async () => (await store.get(ComputeContract, a)) !== undefined,
    keepFor: (ttlSecondsAfterFinished) =>
      store.patch(ComputeContract, a, { spec: { ttlSecondsAfterFinished } }, ME).then(quiet),
    async advance(ms, step = 20 * MINUTE) {
      for (let left = ms; left > 0; left -= step) await clock.advance(Math.min(step, left)).then(quiet);
    },
  };
}

test('a finished object leaves the cache, stays in the store, and goes on time after a restart', async () => {
  const { start, isStored, advance } = await setUp();
  const first = await start();
  await advance(ARCHIVE_AFTER - 1);
  expect(first.isCached()).toBe(true);
  await advance(1);
  expect([first.isCached(), await isStored()]).toEqual([false, true]);

  await first.stop();
  expect((await start()).isCached()).toBe(false);
  await advance(10 * HOUR - ARCHIVE_AFTER - 1);
  expect(await isStored()).toBe(true);
  await advance(1);
  await expect.poll(isStored).toBe(false);
});

test('an archived object follows a change of its time', async () => {
  const { start, isStored, advance, keepFor } = await setUp();
  const { isCached } = await start();
  await advance(ARCHIVE_AFTER);
  await keepFor(Number.MAX_SAFE_INTEGER);
  await advance(12 * HOUR, HOUR);
  expect([isCached(), await isStored()]).toEqual([false, true]);
  await keepFor(0);
  await expect.poll(isStored).toBe(false);
});

test('an archived object that was deleted while nothing ran loses its finalizer', async () => {
  const { store, start, isStored, advance } = await setUp();
  const { stop } = await start();
  await advance(ARCHIVE_AFTER);
  await stop();
  await store.delete(ComputeContract, a);
  expect(await isStored()).toBe(true);
  await start();
  await expect.poll(isStored).toBe(false);
});

test('an object that may not be archived stays in the cache until it goes', async () => {
  const { start, isStored, advance } = await setUp({ archive: false });
  const { isCached } = await start();
  await advance(9 * HOUR, HOUR);
  expect(isCached()).toBe(true);
  await advance(HOUR);
  await expect.poll(isStored).toBe(false);
});
