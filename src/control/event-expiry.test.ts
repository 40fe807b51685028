import { expect, onTestFinished, test } from 'vitest';
import { draft, ME, quiet, testRuntime, Widget } from '../../test/support/runtime.ts';
import { HOUR } from '../host/clock.ts';
import { Event } from '../kinds/event.ts';
import { expireEvents } from './event-expiry.ts';
import { recordWarning } from './events.ts';

test('an event goes a day after its last repeat', async () => {
  const runtime = testRuntime();
  const { store, clock } = runtime;
  const expiry = await expireEvents(runtime);
  onTestFinished(() => expiry.stop());
  const widget = await store.create(Widget, draft('a'), ME);
  const reasonsAfter = async (ms) => {
    await quiet();
    await clock.advance(ms).then(quiet);
    return (await store.list(Event)).items.map(({ reason }) => reason).toSorted();
  };

  for (const reason of ['Once', 'Twice']) await recordWarning(runtime, widget, reason, 'no luck');
  expect(await reasonsAfter(24 * HOUR - 1)).toEqual(['Once', 'Twice']);
  await recordWarning(runtime, widget, 'Twice', 'no luck');
  expect(await reasonsAfter(1)).toEqual(['Twice']);
  expect(await reasonsAfter(24 * HOUR)).toEqual([]);
});
