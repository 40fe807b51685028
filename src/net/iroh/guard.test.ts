import { expect, test } from 'vitest';
import { admitPaths } from './guard.ts';

// Nothing here is dialled or looked up.
const NAMES = { 'relay.test': ['11.99.0.1'], 'split.test': ['11.99.0.1', '10.77.0.1'] };
const resolve = async (name) => NAMES[name].map((address) => ({ address, family: 4 }));
const admit = (paths, rules) =>
  admitPaths(
    { addresses: [], ...paths },
    { allowedHosts: [], relays: true, discovery: false, ...rules },
    resolve,
  );

test('only the public and the allowed addresses of a ticket are kept', async () => {
  const kept = ['11.99.0.2:1', '10.77.0.2:1', '10.77.0.3:7'];
  const dropped = [
    '127.0.0.1:1',
    '10.77.0.3:8',
    '[::1]:1',
    '[::ffff:10.77.0.4]:1',
    '[fe80::1%2]:1',
    '0.0.0.0:1',
  ];
  const allowedHosts = ['10.77.0.2', '10.77.0.3:7'];
  expect(await admit({ addresses: [...dropped, ...kept] }, { allowedHosts })).toEqual({ addresses: kept });
});

test.each([
  ['https://relay.test/', true],
  ['http://10.77.0.2:3340/', true],
  ['http://relay.test/', false],
  ['https://me@relay.test/', false],
  ['https://split.test/', false],
  ['https://unknown.test/', false],
  ['https://127.0.0.1/', false],
  ['https://[::1]/', false],
])('the relay %s may be used: %s', async (relayUrl, used) => {
  const paths = await admit({ relayUrl }, { discovery: true, allowedHosts: ['10.77.0.2:3340'] });
  expect(paths.relayUrl).toBe(used ? relayUrl : undefined);
});

test.each([
  [{ addresses: ['10.77.0.2:1'] }, 'add "10.77.0.2" to spec.allowedHosts'],
  [{ addresses: ['10.77.0.2:1'], relayUrl: 'https://relay.test/' }, 'spec.iroh.relays'],
  [{}, 'spec.iroh.discovery'],
])('a ticket with no usable path, %j, is refused with the next step', async (paths, next) => {
  await expect(admit(paths, { relays: false })).rejects.toMatchObject({
    reason: 'Blocked',
    next: expect.stringContaining(next),
  });
});
