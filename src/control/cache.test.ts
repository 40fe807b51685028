import { expect, onTestFinished, test, vi } from 'vitest';
import { draft, key, ME, quiet, testRuntime, Widget } from '../../test/support/runtime.ts';
import { delay } from '../host/clock.ts';
import { TenderError } from '../host/errors.ts';
import { Cache } from './cache.ts';

async function setUp() {
  const runtime = testRuntime();
  const cache = new Cache(runtime, Widget);
  onTestFinished(() => cache.stop());
  await runtime.store.create(Widget, draft('a', { color: 'red' }), ME);
  return { ...runtime, cache };
}

const failing = (fail) => ({ [Symbol.asyncIterator]: () => ({ next: fail }) });

test('an index follows changes, even past a listener that throws', async () => {
  const { store, cache } = await setUp();
  await cache.start();
  cache.listen(() => {
    throw new Error('a bug');
  });
  const colored = cache.index(({ spec }) => spec.color);
  const counts = () => [colored('red').length, colored('blue').length];
  expect(counts()).toEqual([1, 0]);
  await store.patch(Widget, key('a'), { spec: { color: 'blue' } }, ME).then(quiet);
  expect(counts()).toEqual([0, 1]);
  await store.delete(Widget, key('a')).then(quiet);
  expect(counts()).toEqual([0, 0]);
});

test('an expired watch causes one relist, which shows a deletion meanwhile', async () => {
  const { store, cache } = await setUp();
  const list = vi.spyOn(store, 'list');
  vi.spyOn(store, 'watch').mockReturnValueOnce(
    failing(async () => {
      await store.delete(Widget, key('a'));
      throw new TenderError('Expired', 'too old');
    }),
  );
  await cache.start();
  expect(await cache.until(() => !cache.get(key('a')))).toBe(true);
  expect(list).toHaveBeenCalledTimes(2);
});

test('failing watches back off, and start afresh after one that lasted', async () => {
  const { store, clock, cache } = await setUp();
  const watch = vi.spyOn(store, 'watch').mockReturnValue(failing(() => Promise.reject(new Error('down'))));
  await cache.start().then(quiet);
  for (const wait of [100, 200, 400]) {
    expect(clock.pending).toEqual([wait]);
    await clock.advance(wait);
  }
  watch.mockReturnValueOnce(failing(() => delay(clock, 60_000).then(() => ({ done: true }))));
  await clock.advance(800 + 60_000);
  expect(clock.pending).toEqual([100]);
});

test('a wait ends at its timeout, or when the cache stops', async () => {
  const { clock, cache } = await setUp();
  const [timed, endless] = [cache.until(() => false, 10), cache.until(() => false)];
  await clock.advance(10);
  expect(await timed).toBeUndefined();
  cache.stop();
  expect(await endless).toBeUndefined();
});
