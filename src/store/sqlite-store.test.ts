import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { draft, ME, testRuntime, Widget } from '../../test/support/runtime.ts';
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
