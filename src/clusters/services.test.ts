import { expect, test } from 'vitest';
import { FakeClock } from '../../test/support/clock.ts';
import { SECOND } from '../host/clock.ts';
import { Services } from './services.ts';

const WEB = { namespace: 'default', name: 'web' };

function start(endpoints) {
  const clock = new FakeClock();
  const ports = [
    { name: 'dns', port: 53, protocol: 'UDP' },
    { name: 'http', port: 80 },
  ];
  const slice = {
    ports: [
      { name: 'dns', port: 5353 },
      { name: 'http', port: 8080 },
    ],
    endpoints,
  };
  const store = { get: async () => ({ spec: { ports } }), list: async () => ({ items: [slice] }) };
  const services = new Services({ store, clock });
  const tried = [];
  const refuse = async ({ address, port }) => {
    tried.push(`${address}:${port}`);
    throw new Error('refused');
  };
  return { clock, slice, tried, dial: (port) => services.dial(WEB, port, refuse) };
}

test('each ready pod is tried at its own port, and nothing outside the cluster', async () => {
  const { dial, tried } = start([
    { addresses: ['10.244.1.2'], conditions: { ready: true } },
    { addresses: ['10.244.1.3'] },
    { addresses: ['10.244.1.4'], conditions: { ready: false } },
    { addresses: ['192.0.2.1'], conditions: { ready: true } },
  ]);
  await expect(dial(80)).rejects.toThrow('refused');
  expect(tried.toSorted()).toEqual(['10.244.1.2:8080', '10.244.1.3:8080']);
  await expect(dial(53)).rejects.toMatchObject({ reason: 'NoService' });
});

test('a new pod is found within a second', async () => {
  const { dial, slice, clock } = start(null);
  await expect(dial(80)).rejects.toMatchObject({ reason: 'NoEndpoints' });
  slice.endpoints = [{ addresses: ['10.244.1.2'] }];
  await expect(dial(80)).rejects.toMatchObject({ reason: 'NoEndpoints' });
  await clock.advance(SECOND);
  await expect(dial(80)).rejects.toThrow('refused');
});
