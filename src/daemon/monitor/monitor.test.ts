import { expect, onTestFinished, test } from 'vitest';
import { draft, ME, quiet, testRuntime, Widget } from '../../../test/support/runtime.ts';
import { Controller } from '../../control/controller.ts';
import { MINUTE, SECOND } from '../../host/clock.ts';
import { Monitor } from './monitor.ts';

function newMonitor() {
  const runtime = testRuntime();
  const monitor = new Monitor(runtime.clock, runtime.log);
  monitor.state = 'serving';
  const site = monitor.routes();
  const ask = async (path) => {
    const response = await site.request(path);
    return `${response.status} ${await response.text()}`;
  };
  return { ...runtime, activity: monitor.activity, monitor, ask };
}

test('each probe has the checks of those before it, and names the ones that fail', async () => {
  const { monitor, ask } = newMonitor();
  const all = () => Promise.all(['/livez', '/healthz', '/readyz'].map(ask));
  expect(await all()).toEqual(['200 ok', '200 ok', '200 ok']);
  monitor.state = 'stopping';
  expect(await all()).toEqual([
    '200 ok',
    '200 ok',
    expect.stringMatching(/^503.*\[-]serving failed: it is stopping/s),
  ]);
  monitor.health.add('peer', () => Promise.reject(new Error('it said\n[+]forged ok')));
  expect(await ask('/livez')).toBe('200 ok');
  expect(await ask('/healthz')).toBe(
    '503 [+]queues ok\n[-]peer failed: it said [+]forged ok\nhealthz check failed\n',
  );
  expect(await ask('/readyz?exclude=peer&exclude=serving&verbose')).toBe(
    '200 [+]queues ok\nreadyz check passed\n',
  );
});

test('a check that hangs fails after 3 s, and is not begun again until it ends', async () => {
  const { monitor, ask, clock } = newMonitor();
  const calls = [];
  monitor.health.add('slow', () => new Promise((resolve) => calls.push(resolve)));
  const first = ask('/healthz');
  await quiet();
  await clock.advance(3 * SECOND);
  expect(await first).toContain('[-]slow failed: no answer within 3 s');
  expect(await ask('/healthz')).toContain('[-]slow');
  expect(calls).toHaveLength(1);
  calls[0]();
  await quiet();
  const last = ask('/healthz');
  await quiet();
  calls[1]();
  expect(await last).toBe('200 ok');
});

test('a wedged queue fails /livez, and shows in the metrics with the passes from before the first scrape', async () => {
  const world = newMonitor();
  const { ask, clock, store } = world;
  let free;
  const controller = new Controller(world, Widget, {
    name: 'widgets',
    async reconcile({ metadata: { name } }) {
      if (name === 'bad') throw new Error('no');
      if (name === 'stuck') await new Promise((resolve) => (free = resolve));
    },
  });
  await controller.start();
  onTestFinished(() => controller.stop());
  for (const name of ['good', 'bad', 'stuck', 'behind']) {
    await store.create(Widget, draft(name), ME);
    await quiet();
  }
  const labels = 'controller="widgets",kind="Widget"';
  expect((await ask('/metrics')).split('\n')).toEqual(
    expect.arrayContaining([
      `tender_passes_total{${labels},outcome="done"} 1`,
      `tender_passes_total{${labels},outcome="failed"} 1`,
      `tender_pass_duration_seconds_count{${labels}} 2`,
      `tender_queue_depth{${labels}} 1`,
      `tender_queue_active{${labels}} 1`,
      `tender_queue_retrying{${labels}} 1`,
    ]),
  );
  await clock.advance(5 * MINUTE);
  expect(await ask('/livez')).toBe('200 ok');
  await clock.advance(SECOND);
  expect(await ask('/livez')).toMatch(
    /^503 \[-]queues failed: widgets has been at Widget default\/stuck for 5m/,
  );
  expect(await ask('/metrics')).toContain(`tender_queue_longest_pass_seconds{${labels}} 301`);
  free();
  await quiet();
  expect(await ask('/livez')).toBe('200 ok');
});
