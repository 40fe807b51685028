import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { draft, key, ME, testRuntime, Widget } from '../../test/support/runtime.ts';
import { storeSuite } from '../../test/support/store-suite.ts';
import { ChangeFeed, MAX_BACKLOG } from './change-feed.ts';
import { SqliteStore } from './sqlite-store.ts';

storeSuite(() => {
  const { store, clock, dir } = testRuntime();
  return {
    store,
    forget: () =>
      Promise.all(Array.from({ length: 260 }, (_, i) => store.create(Widget, draft(`w${i}`), ME))),
    reopen() {
      store.close();
      const again = new SqliteStore(join(dir, 'store.db'), clock);
      onTestFinished(() => again.close());
      return again;
    },
  };
});

test('a watcher that falls too far behind is Expired, not given a gap', async () => {
  const feed = new ChangeFeed(0);
  const first = feed
    .watch({ kind: 'Widget', after: 0, matches: () => true }, new AbortController().signal)
    .next();
  for (let version = 1; version <= MAX_BACKLOG + 2; version++)
    feed.publish({ version, object: { kind: 'Widget' } });
  await expect(first).rejects.toMatchObject({ reason: 'Expired' });
});

test('writes that fail among others use up no version, in memory or on disk', async () => {
  const { store, clock, dir } = testRuntime();
  const huge = { color: 'x'.repeat(2 ** 21) };
  const writes = await Promise.allSettled([
    store.create(Widget, draft('a'), ME),
    store.create(Widget, draft('huge', huge), ME),
    store.patch(Widget, key('a'), { spec: huge }, ME),
    store.create(Widget, draft('b'), ME),
    store.create(Widget, draft('a'), ME),
  ]);
  expect(writes.map(({ value }) => value?.metadata.resourceVersion)).toEqual([
    '2',
    undefined,
    undefined,
    '3',
    undefined,
  ]);
  const again = new SqliteStore(join(dir, 'store.db'), clock);
  onTestFinished(() => again.close());
  expect(await again.list(Widget)).toMatchObject({ resourceVersion: '3', items: { length: 2 } });
});

test('a list that is told what its objects mention leaves out the others', async () => {
  const { store } = testRuntime();
  for (const color of ['red', 'green', 'blue']) await store.create(Widget, draft(color[0], { color }), ME);
  const names = async (selector) =>
    (await store.list(Widget, selector)).items.map(({ metadata }) => metadata.name);
  expect(await names({ mentions: ['red', 'blue'] })).toEqual(['b', 'r']);
  expect(await names({ namespace: 'default', mentions: ['green'] })).toEqual(['g']);
  expect(await names({ namespace: 'other', mentions: ['green'] })).toEqual([]);
});
