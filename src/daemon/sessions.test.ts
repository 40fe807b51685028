import { expect, onTestFinished, test } from 'vitest';
import { draft, ME, quiet, testRuntime } from '../../test/support/runtime.ts';
import { ComputeContract } from '../kinds/compute-contract.ts';
import { SESSION_ANNOTATION } from '../kinds/names.ts';
import { Sessions } from './sessions.ts';

async function setUp() {
  const runtime = testRuntime();
  const { store } = runtime;
  await store.create(ComputeContract, draft('held'), ME);
  await store.create(ComputeContract, draft('a', {}, { annotations: { [SESSION_ANNOTATION]: 's' } }), ME);
  const sessions = new Sessions(runtime);
  onTestFinished(() => sessions.stop());
  await sessions.start().then(quiet);
  function attend() {
    const gone = new AbortController();
    return { news: sessions.attend('s', gone.signal), leave: () => gone.abort() };
  }
  async function released() {
    const { items } = await quiet().then(() => store.list(ComputeContract));
    return items.filter(({ spec }) => spec.release).map(({ metadata }) => metadata.name);
  }
  return { ...runtime, sessions, attend, released };
}

test('a contract whose client does not come back is released after the grace', async () => {
  const { clock, released } = await setUp();
  await clock.advance(2999);
  expect(await released()).toEqual([]);
  await clock.advance(1);
  expect(await released()).toEqual(['a']);
});

test('a contract ends at once with the latest connection of its client', async () => {
  const { attend, released } = await setUp();
  const [old, latest] = [attend(), attend()];
  old.leave();
  expect(await released()).toEqual([]);
  latest.leave();
  expect(await released()).toEqual(['a']);
});

test('a daemon that leaves says so, and releases nothing', async () => {
  const { sessions, attend, released } = await setUp();
  const { news, leave } = attend();
  await sessions.stop();
  expect((await news.next()).value).toEqual({ type: 'BYE' });
  leave();
  expect(await released()).toEqual([]);
});
