import { expect, test } from 'vitest';
import { serversOf } from './options.ts';

test('the public servers are the default only with the public directory, and an earlier login outranks them', () => {
  expect(serversOf({})).toMatchObject({ plcUrl: 'https://plc.directory', relayUrls: [expect.any(String)] });
  expect(serversOf({ relay: ['https://relay.test'] }).jetstreamUrl).toBeUndefined();
  const own = serversOf({ plc: 'https://plc.test', ingress: 'https://in.test:8443' });
  expect(own).toEqual({
    plcUrl: 'https://plc.test',
    relayUrls: [],
    ingressUrl: 'https://in.test:8443',
    allowedHosts: ['in.test'],
  });
  expect(serversOf({}, own)).toEqual(own);
  expect(serversOf({ allowHost: ['box.test'] }, own).allowedHosts).toEqual(['box.test', 'in.test']);
});
