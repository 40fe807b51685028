import { expect, test } from 'vitest';
import { refusalOf } from './guard.ts';

const ORIGIN = 'https://gateway.example';
const PAGE = { 'sec-fetch-mode': 'navigate', 'sec-fetch-dest': 'document' };

function refuses(method: string, given: Record<string, string | undefined>, navigable = false): boolean {
  const headers: typeof given = { host: 'gateway.example', ...given };
  return refusalOf(ORIGIN, { method, header: (name) => headers[name] }, { navigable }) !== undefined;
}

test.each([
  ['its own page', { origin: ORIGIN, 'sec-fetch-site': 'same-origin' }],
  ['an address that was typed', { 'sec-fetch-site': 'none', ...PAGE }],
  ['a program that is no browser', {}],
  ['its host in capitals', { host: 'Gateway.Example' }],
])('serves %s', (_, headers) => {
  expect(refuses('POST', headers)).toBe(false);
});

test.each([
  ['another site', { origin: 'https://other.example' }],
  ['a sibling name', { origin: 'https://app.gateway.example' }],
  ['another port', { origin: `${ORIGIN}:8443` }],
  ['another scheme', { origin: 'http://gateway.example' }],
  ['a sandboxed frame', { origin: 'null' }],
  ["another site's image, which names no origin", { 'sec-fetch-site': 'cross-site' }],
  ["a sibling's image", { 'sec-fetch-site': 'same-site' }],
  ['a foreign host', { host: 'other.example', 'sec-fetch-site': 'same-origin' }],
  ['a host with another port', { host: 'gateway.example:8443' }],
  ['no host', { host: undefined }],
])('refuses %s', (_, headers) => {
  for (const method of ['GET', 'POST']) expect(refuses(method, headers, true)).toBe(true);
});

test("another site's link opens a page, but no call, frame, form or foreign host", () => {
  const link = { 'sec-fetch-site': 'cross-site', ...PAGE };
  expect(refuses('GET', link, true)).toBe(false);
  expect(refuses('GET', link)).toBe(true);
  expect(refuses('GET', { ...link, 'sec-fetch-dest': 'iframe' }, true)).toBe(true);
  expect(refuses('POST', link, true)).toBe(true);
  expect(refuses('GET', { ...link, host: 'other.example' }, true)).toBe(true);
});
