import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { expect, onTestFinished, test, vi } from 'vitest';
import { draft, key, testRuntime, Widget } from '../../test/support/runtime.ts';
import { listen } from '../net/listen.ts';
import { createApiServer } from './apiserver.ts';

const MERGE = { 'content-type': 'application/merge-patch+json' };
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
    return { events, leave: () => input.destroy() };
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
    [400, 'DELETE', '/a?dryRun=All'],
    [400, 'DELETE', '/a', { dryRun: ['All'] }],
    [400, 'DELETE', '/a', { propagationPolicy: 'Orphan' }],
    [409, 'DELETE', '/a', { preconditions: { uid: 'another' } }],
    [400, 'GET', '?fieldSelector=spec.size=1'],
    [404, 'GET', '/a/statuses'],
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
  expect(await store.list(Widget)).toEqual(before);
});
