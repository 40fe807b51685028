import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { draft, key, ME, quiet, testRuntime, Widget } from '../../test/support/runtime.ts';
import { SECOND } from '../host/clock.ts';
import { TenderError } from '../host/errors.ts';
import { Controller } from './controller.ts';
import { leading } from './leading.ts';
import { Leases } from './leases.ts';

const SECONDS = 16;

/** One process. It can be cut off from the store, or frozen, and its wall clock can be set apart. */
function replica(shared, name, { run = 'first', offset = 0 } = {}) {
  const state = { cut: false, frozen: undefined, offset };
  const clock = {
    now: () => shared.clock.now() + state.offset,
    after: (ms, callback) =>
      shared.clock.after(ms, () => (state.frozen ? state.frozen.push(callback) : callback())),
  };
  const store = new Proxy(shared.store, {
    get:
      (target, method) =>
      (...args) =>
        state.cut && method !== 'watch'
          ? Promise.reject(new TenderError('Unreachable', 'cut off'))
          : target[method](...args),
  });
  const runtime = { ...shared, store, clock };
  const options = { namespace: 'default', replica: name, run, seconds: SECONDS, wanted: () => ['role'] };
  const leases = new Leases(runtime, options);
  const thaw = () => {
    const due = state.frozen ?? [];
    state.frozen = undefined;
    for (const callback of due) callback();
  };
  return {
    runtime,
    leases,
    state,
    leads: () => leases.holds('role'),
    freeze: () => (state.frozen ??= []),
    thaw,
  };
}

async function started(shared, ...args) {
  const one = replica(shared, ...args);
  await one.leases.start();
  return one;
}

async function pass(clock, seconds, eachSecond = () => {}) {
  for (let passed = 0; passed < seconds; passed++) {
    await clock.advance(SECOND);
    await quiet();
    eachSecond();
  }
}

test('of replicas that start at once one leads, and goes on leading', async () => {
  const shared = testRuntime();
  const all = await Promise.all(['a', 'b', 'c'].map((name) => started(shared, name)));
  const [leader, ...others] = all.filter((each) => each.leads());
  expect(others).toEqual([]);
  await pass(shared.clock, 3 * SECONDS, () => expect(all.filter((each) => each.leads())).toEqual([leader]));
});

test('a leader that is cut off stops seconds before another starts, whatever their clocks say', async () => {
  const shared = testRuntime();
  const a = await started(shared, 'a', { offset: -3600 * SECOND });
  const b = await started(shared, 'b', { offset: 3600 * SECOND });
  a.state.cut = true;
  let leaders = '';
  await pass(shared.clock, SECONDS + 2, () => (leaders += a.leads() ? 'a' : b.leads() ? 'b' : '-'));
  expect(leaders).toMatch(/^a+-{4,}b+$/);
  expect(a.leases.trouble).toBe('cut off');
});

test('a leader that thaws takes no write, even before its timers have fired, and then stands by', async () => {
  const shared = testRuntime();
  const [a, b] = [await started(shared, 'a'), await started(shared, 'b')];
  const { store } = leading(a.runtime, a.leases, 'role');
  await store.create(Widget, draft('before'), ME);
  a.freeze();
  await pass(shared.clock, SECONDS + 2);
  await expect(store.create(Widget, draft('after'), ME)).rejects.toMatchObject({ reason: 'NotLeader' });
  expect(await store.get(Widget, key('after'))).toBeUndefined();
  a.thaw();
  await pass(shared.clock, SECONDS, () => expect([a.leads(), b.leads()]).toEqual([false, true]));
});

test('the time for which the store was down does not count against a leader', async () => {
  const shared = testRuntime();
  const [b, a] = [replica(shared, 'b'), await started(shared, 'a')];
  await b.leases.start();
  a.freeze();
  await pass(shared.clock, SECONDS - 4);
  b.state.cut = true;
  await pass(shared.clock, 2 * SECONDS);
  b.state.cut = false;
  await pass(shared.clock, SECONDS - 4, () => expect(b.leads()).toBe(false));
  a.thaw();
  await pass(shared.clock, 2);
  expect(a.leads()).toBe(true);
});

test('a leader that stops hands over at the next look, and one that was killed resumes at once', async () => {
  const shared = testRuntime();
  const [a, b] = [await started(shared, 'a'), await started(shared, 'b')];
  await a.leases.stop(['role']);
  await pass(shared.clock, 2);
  expect([a.leads(), b.leads()]).toEqual([false, true]);
  b.freeze();
  expect((await started(shared, 'b', { run: 'second' })).leads()).toBe(true);
});

test('a controller acts only while its replica leads, and then on all that waited', async () => {
  const shared = testRuntime();
  const passes = [];
  const [a] = await Promise.all(
    [await started(shared, 'a'), await started(shared, 'b')].map(async (each, index) => {
      const controller = new Controller(leading(each.runtime, each.leases, 'role'), Widget, {
        name: 'widgets',
        reconcile: async ({ metadata }) => void passes.push(`${'ab'[index]} ${metadata.name}`),
      });
      await controller.start();
      onTestFinished(() => controller.stop());
      return each;
    }),
  );
  await shared.store.create(Widget, draft('one'), ME);
  await quiet();
  a.freeze();
  await pass(shared.clock, SECONDS - 4);
  await shared.store.create(Widget, draft('two'), ME);
  await quiet();
  expect(passes).toEqual(['a one']);
  await pass(shared.clock, 6);
  expect(passes).toEqual(['a one', 'b one', 'b two']);
});

test('no run of cuts, freezes and steps of a clock makes two leaders, and one leads once they end', async () => {
  const fault = fc.record({
    who: fc.nat(2),
    what: fc.constantFrom('cut', 'freeze', 'mend', 'forward'),
    seconds: fc.nat(SECONDS + 4),
  });
  const property = fc.asyncProperty(fc.array(fault, { minLength: 4, maxLength: 8 }), async (faults) => {
    const shared = testRuntime();
    const all = [await started(shared, 'a'), await started(shared, 'b'), await started(shared, 'c')];
    const leaders = () => all.filter((each) => each.leads()).length;
    const mend = (each) => ((each.state.cut = false), each.thaw());
    for (const { who, what, seconds } of faults) {
      if (what === 'cut') all[who].state.cut = true;
      if (what === 'freeze') all[who].freeze();
      if (what === 'forward') all[who].state.offset += 60 * SECOND;
      if (what === 'mend') mend(all[who]);
      await pass(shared.clock, seconds, () => expect(leaders()).toBeLessThan(2));
    }
    all.forEach(mend);
    await pass(shared.clock, SECONDS + 4);
    expect(leaders()).toBe(1);
  });
  await fc.assert(property, { seed: 6, numRuns: 15 });
});
