import { expect, test } from 'vitest';
import { MINUTE, SECOND } from '../../host/clock.ts';
import { healthOf } from './health.ts';

const exits = (count) => ({ count, why: { reason: 'ProgramExited', message: 'etcd exited' } });

test.each([
  ['ready again after an exit', { waitingFor: undefined, exit: exits(5) }, 'ProcessGroupServing'],
  ['a slow start', { waitedMs: 3 * MINUTE - 1 }, 'Initializing'],
  ['too slow a start', { waitedMs: 3 * MINUTE }, 'InitTimeout'],
  ['two false starts', { exit: exits(2) }, 'Initializing'],
  ['three false starts', { exit: exits(3) }, 'ProgramExited'],
  ['an exit while serving', { wasReady: true, exit: exits(1) }, 'ProgramExited'],
  ['a few missed checks', { wasReady: true, waitedMs: 15 * SECOND - 1 }, 'ProcessGroupServing'],
  ['many missed checks', { wasReady: true, waitedMs: 15 * SECOND }, 'Unresponsive'],
])('%s', (_, symptoms, reason) => {
  expect(healthOf({ waitingFor: 'waiting', waitedMs: 0, wasReady: false, ...symptoms }).reason).toBe(reason);
});
