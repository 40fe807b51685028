import { expect, test } from 'vitest';
import { FakeClock } from '../../../test/support/clock.ts';
import { Door } from './door.ts';

const LIMITS = {
  maxConnections: 9,
  maxConnectionsPerMember: 9,
  maxUnauthenticatedPerAddress: 9,
  maxFailuresPerMinute: 9,
};
const doorWith = (limits, clock = new FakeClock()) => new Door(clock, { ...LIMITS, ...limits });

test('a full server has room again once a connection ends', () => {
  const door = doorWith({ maxConnections: 2 });
  const [first] = [door.enter('192.0.2.1'), door.enter('192.0.2.2')];
  first.loggedIn('alice');
  expect(door.enter('192.0.2.3')).toBe('too many connections');
  first.leave();
  expect(door.enter('192.0.2.3')).toBeTypeOf('object');
});

test.each([
  ['192.0.2.1', '::ffff:192.0.2.1', '::ffff:192.0.2.2'],
  ['2001:db8::1', '2001:db8::ffff:2', '2001:db8:0:1::1'],
])('%s shares its limit with %s and not with %s, until it logs in', (address, same, other) => {
  const door = doorWith({ maxUnauthenticatedPerAddress: 1 });
  const pass = door.enter(address);
  expect(door.enter(same)).toContain('yet to log in');
  expect(door.enter(other)).toBeTypeOf('object');
  pass.loggedIn('alice');
  expect(door.enter(same)).toBeTypeOf('object');
});

test('failures shut an address out for a while, and logins do not', async () => {
  const clock = new FakeClock();
  const door = doorWith({ maxFailuresPerMinute: 2 }, clock);
  for (const logsIn of [true, true, true, false, false]) {
    const pass = door.enter('192.0.2.1');
    if (logsIn) pass.loggedIn('alice');
    pass.leave();
  }
  await clock.advance(29_000);
  expect(door.enter('192.0.2.1')).toContain('have failed');
  await clock.advance(1000);
  expect(door.enter('192.0.2.1')).toBeTypeOf('object');
});
