import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { Hono } from 'hono';
import { expect, onTestFinished, test, vi } from 'vitest';
import { draft, key, ME, testRuntime, Widget } from '../../test/support/runtime.ts';
import { TenderError } from '../host/errors.ts';
import { Plc } from '../kinds/network.ts';
import { listen } from '../net/listen.ts';
import { createApiServer } from './apiserver.ts';
import { SNAPSHOT_LIFE } from './pages.ts';
import { BOOKMARK_INTERVAL } from './watch.ts';

const MERGE = { 'content-type': 'application/merge-patch+json' };
const JSON_PATCH = { 'content-type': 'application/json-patch+json' };
const APPLY = { 'content-type': 'application/apply-patch+yaml' };

async function serve() {
  const runtime = testRuntime();
  const listener = await listen({ host: '127.0.0.1', port: 0 });
  onTestFinished(() => listener.close());
  listener.serve(createApiServer(runtime, [Widget]));
  const base = `${listener.url}/apis/${Widget.apiVersion}/namespaces/default/widgets`;
  async function call(method, path, value, headers) {
    const body = typeof value === 'string' ? value : JSON.stringify(value);
    const response = await fetch(base + path, { method, headers, body });
    return { ...(await response.json()), http: response.status };
  }
  async function watch(query) {
    const input = Readable.fromWeb((await fetch(`${base}?watch=true${query}`)).body);
    const events = [];
    createInterface({ input })
      .on('line', (line) => line && events.push(JSON.parse(line)))
      .on('error', () => {});
    return { events, ended: once(input, 'end').catch(() => {}), leave: () => input.destroy() };
  }
  expect(await call('POST', '', draft('a'))).toMatchObject({ http: 201 });
  return { ...runtime, call, watch };
}

test('objects are read, replaced, patched, applied and deleted', async () => {
  const { call } = await serve();
  const { http: _, ...object } = await call('GET', '/a');
  expect(await call('PUT', '/a', { ...object, spec: { size: 2 } })).toMatchObject({ spec: { size: 2 } });
  expect(await call('PUT', '/a', object)).toMatchObject({ http: 409, kind: 'Status', reason: 'Conflict' });
  expect(await call('PATCH', '/a/status', { status: { phase: 'Up' } }, MERGE)).toMatchObject({
    status: { phase: 'Up' },
  });
  expect(await call('PATCH', '/a?fieldManager=x', draft('a', { size: 3 }), APPLY)).toMatchObject({
    http: 409,
  });
  await call('PATCH', '/a?fieldManager=x&force=true', draft('a', { size: 3 }), APPLY);
  expect(await call('GET', '')).toMatchObject({ kind: 'WidgetList', items: [{ spec: { size: 3 } }] });
  expect(await call('GET', '', undefined, { accept: 'application/json;as=Table' })).toMatchObject({
    rows: [{ cells: ['a', '3', '0s'] }],
  });
  expect(await call('DELETE', '/a')).toMatchObject({ http: 200 });
  expect(await call('GET', '/a')).toMatchObject({ http: 404, reason: 'NotFound' });
});

test('a watch gives what there is, then changes, and ends with its client', async () => {
  const { store, call, watch } = await serve();
  const watching = vi.spyOn(store, 'watch');
  const { events, leave } = await watch('');
  await call('DELETE', '/a');
  await expect.poll(() => events.map(({ type }) => type)).toEqual(['ADDED', 'DELETED']);
  leave();
  await expect.poll(() => watching.mock.calls[0][3].aborted).toBe(true);
  const expired = await watch('&resourceVersion=999');
  await expect.poll(() => expired.events).toMatchObject([{ type: 'ERROR', object: { code: 410 } }]);
});

test('a request that cannot be met gets a Status and changes nothing', async () => {
  const { store, call } = await serve();
  const before = await store.list(Widget);
  for (const [code, ...request] of [
    [409, 'POST', '', draft('a')],
    [422, 'POST', '', draft('b', { size: 'big' })],
    [400, 'POST', '', { metadata: key('b', 'other') }],
    [400, 'POST', '', '{'],
    [400, 'POST', '', '['.repeat(50_000) + ']'.repeat(50_000)],
    [422, 'POST', '?dryRun=All', draft('b', { size: 'big' })],
    [413, 'POST', '?dryRun=All', draft('b', { color: 'x'.repeat(2 ** 21) })],
    [422, 'DELETE', '/a?dryRun=Some'],
    [409, 'DELETE', '/a', { dryRun: ['All'], preconditions: { uid: 'another' } }],
    [400, 'DELETE', '/a', { propagationPolicy: 'Orphan' }],
    [409, 'DELETE', '/a', { preconditions: { uid: 'another' } }],
    [400, 'GET', '?fieldSelector=spec.size=1'],
    [400, 'GET', '?fieldSelector=metadata.name'],
    [400, 'GET', '?watch=true&labelSelector=x+in+('],
    [400, 'GET', '?limit=-1'],
    [400, 'GET', '?continue=nonsense'],
    [404, 'GET', '/a/statuses'],
    [405, 'DELETE', '/a/status'],
    [405, 'POST', '/a', draft('a')],
    [400, 'PATCH', '/a', 'spec: [', APPLY],
    [400, 'PATCH', '/a', 'metadata: {name: a}\n---\nmetadata: {name: a}', APPLY],
    [400, 'PATCH', '/a', {}, JSON_PATCH],
    [
      422,
      'PATCH',
      '/a',
      [
        { op: 'add', path: '/spec/color', value: 'red' },
        { op: 'remove', path: '/x' },
      ],
      JSON_PATCH,
    ],
    [422, 'PATCH', '/a', [{ op: 'add', path: '/__proto__/x', value: 1 }], JSON_PATCH],
    [
      422,
      'PATCH',
      '/a',
      Array.from({ length: 60 }, (_, i) => ({ op: 'copy', from: '/spec', path: `/spec/${i}` })),
      JSON_PATCH,
    ],
    [415, 'PATCH', '/a', {}, { 'content-type': 'application/strategic-merge-patch+json' }],
    [415, 'PATCH', '/a', {}],
    [422, 'PATCH', '/a', { metadata: { name: 'b' } }, MERGE],
    [413, 'POST', '', draft('b', { color: 'x'.repeat(2 ** 21) })],
    [413, 'POST', '', 'x'.repeat(3 * 2 ** 20 + 1)],
  ]) {
    expect(await call(...request), `${request[0]} ${request[1]}`).toMatchObject({
      kind: 'Status',
      code,
      http: code,
    });
  }
  expect(await store.list(Widget)).toEqual(before);
});

test("a malformed body is never the server's fault", async () => {
  const { call } = await serve();
  const fields = ['name', 'uid', 'labels', 'finalizers', 'ownerReferences', '__proto__'];
  for (const junk of [null, '\ud800\0', [null], { toString: 1 }]) {
    const bodies = [
      junk,
      { metadata: junk },
      { metadata: key('a'), spec: junk },
      ...fields.map((field) => ({ metadata: { ...key('a'), [field]: junk } })),
    ];
    for (const body of bodies.map((value) => JSON.stringify(value))) {
      const replies = await Promise.all([
        call('POST', '', body),
        call('PATCH', '/a', body, MERGE),
        call('PATCH', '/a', body, APPLY),
      ]);
      expect(replies.filter(({ http }) => http >= 500)).toEqual([]);
    }
  }
});

test('a dry run answers as the write would, and stores nothing', async () => {
  const { store, call } = await serve();
  const before = await store.list(Widget);
  expect(await call('POST', '?dryRun=All', draft('b'))).toMatchObject({ http: 201, spec: { size: 1 } });
  expect(await call('PATCH', '/a?dryRun=All', { spec: { size: 2 } }, MERGE)).toMatchObject({
    spec: { size: 2 },
  });
  expect(await call('DELETE', '/a?dryRun=All')).toMatchObject({ http: 200 });
  expect(await call('DELETE', '/a', { dryRun: ['All'] })).toMatchObject({ http: 200 });
  expect(await call('DELETE', '?dryRun=All')).toMatchObject({ http: 200 });
  expect(await store.list(Widget)).toEqual(before);
});

test('an apply may be YAML', async () => {
  const { call } = await serve();
  const body = 'metadata:\n  name: b\nspec:\n  color: &c red\n  tags: [*c]\n';
  expect(await call('PATCH', '/b', body, APPLY)).toMatchObject({ http: 201, spec: { tags: ['red'] } });
});

test('JSON patches that race all land', async () => {
  const { call } = await serve();
  await call('PATCH', '/a', { spec: { tags: [] } }, MERGE);
  const tags = [...'abcdefghijklmnop'];
  await Promise.all(
    tags.map((value) => call('PATCH', '/a', [{ op: 'add', path: '/spec/tags/-', value }], JSON_PATCH)),
  );
  expect((await call('GET', '/a')).spec.tags.toSorted()).toEqual(tags);
});

test('pages show the list as it stood at the first, until they are too old', async () => {
  const { call, clock } = await serve();
  for (const name of 'bc') await call('POST', '', draft(name));
  const first = await call('GET', '?limit=2');
  expect(first).toMatchObject({ metadata: { remainingItemCount: 1 }, items: { length: 2 } });
  await call('DELETE', '/c');
  const next = () => call('GET', `?limit=2&continue=${first.metadata.continue}`);
  const last = await next();
  expect(last.items).toMatchObject([{ metadata: { name: 'c' } }]);
  expect(last.metadata).toEqual({ resourceVersion: first.metadata.resourceVersion });
  await clock.advance(SNAPSHOT_LIFE);
  expect(await next()).toMatchObject({ http: 410, reason: 'Expired' });
});

test('a bookmark lets a quiet watch resume after its own version has expired', async () => {
  const { store, clock, call, watch } = await serve();
  const { resourceVersion: old } = (await call('GET', '')).metadata;
  const query = '&fieldSelector=metadata.name=a&resourceVersion=';
  const [marked, plain] = [await watch(`&allowWatchBookmarks=true${query}${old}`), await watch(query + old)];
  await Promise.all(Array.from({ length: 300 }, (_, i) => store.create(Widget, draft(`w${i}`), ME)));
  await clock.advance(BOOKMARK_INTERVAL);
  await expect.poll(() => marked.events).toMatchObject([{ type: 'BOOKMARK', object: { kind: 'Widget' } }]);
  await call('DELETE', '/a');
  await expect.poll(() => plain.events).toMatchObject([{ type: 'DELETED' }]);
  const resumed = await watch(query + marked.events[0].object.metadata.resourceVersion);
  await expect.poll(() => resumed.events).toMatchObject([{ type: 'DELETED' }]);
  const expired = await watch(query + old);
  await expect.poll(() => expired.events).toMatchObject([{ type: 'ERROR', object: { code: 410 } }]);
});

test('a busy kind expires no watch of another', async () => {
  const { store, call, watch } = await serve();
  const { resourceVersion } = (await call('GET', '')).metadata;
  await Promise.all(Array.from({ length: 300 }, (_, i) => store.create(Plc, draft(`p${i}`), ME)));
  await call('DELETE', '/a');
  const { events } = await watch(`&resourceVersion=${resourceVersion}`);
  await expect.poll(() => events).toMatchObject([{ type: 'DELETED' }]);
});

test('a watch marks the end of its initial events, and ends at its timeout', async () => {
  const { clock, watch } = await serve();
  const { events, ended } = await watch('&sendInitialEvents=true&resourceVersion=2&timeoutSeconds=5');
  const annotations = { 'k8s.io/initial-events-end': 'true' };
  await expect
    .poll(() => events)
    .toMatchObject([{ type: 'ADDED' }, { object: { metadata: { annotations } } }]);
  await clock.advance(5000);
  await ended;
});

test('a caller is turned away before its body is looked at', async () => {
  const first = new Hono().use(() => Promise.reject(new TenderError('Unauthorized', 'no token')));
  const request = { method: 'POST', headers: { 'content-length': String(2 ** 30) }, body: '{}' };
  const statusWith = async (...more) =>
    (await createApiServer(testRuntime(), [Widget], ...more).request('/api', request)).status;
  expect([await statusWith(), await statusWith(first)]).toEqual([413, 401]);
});
