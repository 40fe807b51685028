import { expect, onTestFinished, test, vi } from 'vitest';
import { draft, key, ME, quiet, testRuntime, Widget } from '../../test/support/runtime.ts';
import { TenderError } from '../host/errors.ts';
import { Event } from '../kinds/event.ts';
import { AGAIN, Controller, WAIT } from './controller.ts';

const a = key('a');

async function control(work = () => {}, options = {}) {
  const runtime = testRuntime();
  const { store } = runtime;
  const reconcile = vi.fn(async (object) => work(object, controller, store));
  const controller = new Controller(runtime, Widget, { name: 'test', reconcile, ...options });
  onTestFinished(() => controller.stop());
  await controller.start();
  await store.create(Widget, draft('a'), ME).then(quiet);
  return {
    ...runtime,
    controller,
    reconcile,
    passes: () => reconcile.mock.calls.length,
    patch: (patch) => store.patch(Widget, a, patch, ME).then(quiet),
    advance: (ms) => runtime.clock.advance(ms).then(quiet),
  };
}

test('creation, a new spec and removal cause a pass; status and labels do not', async () => {
  const removed = vi.fn();
  const { store, patch, passes } = await control(
    (object, controller) => void controller.setStatus(object, { phase: 'Up' }),
    { removed },
  );
  await patch({ metadata: { labels: { x: 'y' } } });
  expect(passes()).toBe(1);
  await patch({ spec: { size: 2 } });
  expect(passes()).toBe(2);
  expect((await store.get(Widget, a)).status).toEqual({ phase: 'Up', observedGeneration: 2 });
  await store.delete(Widget, a).then(quiet);
  expect(removed).toHaveBeenCalledExactlyOnceWith(a);
});

test('an object has one pass at a time, and changes meanwhile cause one more', async () => {
  let finish;
  const gate = new Promise((resolve) => (finish = resolve));
  const { patch, passes } = await control(() => gate, { workers: 4 });
  await patch({ spec: { size: 2 } });
  await patch({ spec: { size: 3 } });
  const during = passes();
  finish();
  await quiet();
  expect([during, passes()]).toEqual([1, 2]);
});

test('a failing pass leaves a warning and backs off from 500 ms to 5 min, until one succeeds', async () => {
  const { store, patch, passes, advance, reconcile } = await control(() =>
    Promise.reject(new Error('no luck')),
  );
  for (let failures = 1; failures <= 12; failures++) {
    await advance(Math.min(300_000, 250 * 2 ** failures) - 1);
    expect(passes()).toBe(failures);
    await advance(1);
  }
  expect((await store.list(Event)).items).toMatchObject([
    { reason: 'Retrying', message: 'no luck', count: 13 },
  ]);
  reconcile.mockResolvedValueOnce(undefined);
  await advance(300_000);
  await patch({ spec: { size: 2 } });
  await advance(500);
  expect(passes()).toBe(16);
});

test('the finalizer comes before the first pass, stays through waits and errors, and goes alone', async () => {
  const { store, controller, patch, reconcile, advance } = await control(() => WAIT, {
    finalizer: 'x.test/mine',
  });
  const finalizers = async () => (await store.get(Widget, a)).metadata.finalizers;
  expect(reconcile.mock.calls[0][0].metadata.finalizers).toEqual(['x.test/mine']);
  await patch({ metadata: { finalizers: ['x.test/mine', 'x.test/other'] } });
  await store.delete(Widget, a).then(quiet);
  reconcile.mockRejectedValueOnce(new Error('not yet')).mockResolvedValueOnce(undefined);
  controller.wake(a);
  await quiet();
  expect(await finalizers()).toHaveLength(2);
  await advance(500);
  expect(await finalizers()).toEqual(['x.test/other']);
});

test("an object that is going without the controller's finalizer gets no pass", async () => {
  const { store, controller, patch, reconcile } = await control(() => WAIT, { finalizer: 'x.test/mine' });
  await patch({ metadata: { finalizers: ['x.test/mine', 'x.test/other'] } });
  await store.delete(Widget, a).then(quiet);
  reconcile.mockClear();
  await patch({ metadata: { finalizers: ['x.test/other'] } });
  controller.wake(a);
  await quiet();
  expect(reconcile).not.toHaveBeenCalled();
});

test('a stale status write starts the pass again, with no warning', async () => {
  const { store } = await control(async (object, controller, store) => {
    await store.patch(Widget, a, { metadata: { labels: { x: 'y' } } }, ME);
    await controller.setStatus(object, { phase: object.metadata.labels?.x ?? 'stale' });
  });
  expect((await store.get(Widget, a)).status.phase).toBe('y');
  expect((await store.list(Event)).items).toEqual([]);
});

test('a pass that keeps writing and then failing comes to back off', async () => {
  let count = 0;
  const { clock } = await control(async (object, controller) => {
    await controller.setStatus(object, { message: `try ${count++}` });
    throw new TenderError('NotFound', 'something else is missing');
  });
  await expect.poll(() => clock.pending).toContain(500);
});

test('a pass that is always due leaves the event loop free', async () => {
  expect((await control(() => AGAIN)).passes()).toBeGreaterThan(1);
});

test('a delay ends on time, or within a minute of a jump of the clock', async () => {
  const { clock, passes, advance } = await control(() => ({ after: 3_600_000 }));
  await advance(3_599_999);
  expect(passes()).toBe(1);
  await advance(1);
  expect(passes()).toBe(2);
  const now = clock.now.bind(clock);
  clock.now = () => now() + 3_600_000;
  await advance(60_000);
  expect(passes()).toBe(3);
});

test('stopping leaves no timer', async () => {
  const { clock, controller } = await control(() => ({ after: 5 }));
  await controller.stop();
  expect(clock.pending).toEqual([]);
});
