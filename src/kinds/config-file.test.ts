import { writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { scratch } from '../../test/support/scratch.ts';
import { Home } from '../host/home.ts';
import { configTemplate, readSettings } from './config-file.ts';
import { settings } from './settings.ts';

function read(config, env = {}) {
  const home = new Home(scratch());
  if (config !== undefined) writeFileSync(home.path('config.yaml'), config);
  return readSettings(home, env);
}

test('a variable wins over the file, and that over the default; a blank one is not set', () => {
  expect(read(undefined)).toEqual({ idleSeconds: 600 });
  const env = { TENDER_MAX_GUESTS: '0', TENDER_BIDDERS: ' ' };
  expect(read('bidders: 2\nmaxGuests: 3', env)).toEqual({ bidders: 2, maxGuests: 0, idleSeconds: 600 });
});

test('a backend is a word, and the allowed ranges a list', () => {
  const env = { TENDER_BACKEND: 'qemu', TENDER_ALLOW: '10.0.0.0/8, 192.168.1.2/32' };
  expect(read('warm: 2', env)).toMatchObject({
    backend: 'qemu',
    warm: 2,
    allow: ['10.0.0.0/8', '192.168.1.2/32'],
  });
  expect(read('allow: [10.0.0.0/8]', { TENDER_ALLOW: 'none' }).allow).toEqual([]);
});

test('a file saved on Windows reads the same', () => {
  expect(read('\ufeffbidders: 2\r\nidleSeconds: 5\r\n')).toEqual({ bidders: 2, idleSeconds: 5 });
});

test.each([
  ['bidder: 2', {}, 'unknown setting, "bidder"'],
  ['bidders: many', {}, /bidders in .*config.yaml is wrong/],
  ['bidders: 2', { TENDER_BIDDERS: '1.5' }, 'TENDER_BIDDERS is wrong'],
  ['backend: xen', {}, /backend in .* is wrong/],
  ['allow: [10.0.0.0/33]', {}, 'expected an IPv4 range'],
  ['bidders: [', {}, 'cannot be read'],
  ['bidders=2', {}, 'does not hold settings'],
])('%s with %j is refused, saying where', (config, env, message) => {
  expect(() => read(config, env)).toThrow(message);
});

test('the commented file sets nothing, and has a valid example of every setting', () => {
  expect(read(configTemplate())).toEqual({ idleSeconds: 600 });
  const all = read(configTemplate().replace(/^#(?=\w)/gm, ''));
  expect(Object.keys(all).toSorted()).toEqual(Object.keys(settings.shape).toSorted());
});

test('a name with no value is left out, and a number may be in quotes', () => {
  expect(read('policy:\ncpus: "4"')).toEqual({ cpus: 4, idleSeconds: 600 });
});
