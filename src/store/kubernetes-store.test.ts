import { once } from 'node:events';
import { createServer } from 'node:https';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { identityOf } from '../clusters/plane/identity.ts';
import { issue } from '../vault/certificates.ts';
import { KubernetesStore } from './kubernetes-store.ts';

// What a real API server cannot be made to do on demand. The rest is in test/full/control-plane.test.ts.

const Pod = { apiVersion: 'v1', kind: 'Pod', plural: 'pods' };
const GONE = { kind: 'Status', code: 410, reason: 'Gone', message: 'too old' };

async function storeOn(answer, options) {
  const { ca } = await identityOf({ ensure: async (_, make) => make() }, 'test', Date.now());
  const subject = { name: 'test', uses: ['serverAuth', 'clientAuth'], hosts: ['127.0.0.1'] };
  const tls = { ca: ca.cert, ...(await issue(ca, subject, Date.now())) };
  const server = createServer({ ...tls, requestCert: true }, answer);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const store = new KubernetesStore({
    url: `https://127.0.0.1:${server.address().port}`,
    ...tls,
    ...options,
  });
  onTestFinished(() => {
    store.close();
    server.close();
  });
  return store;
}

const firstOf = (store, signal = new AbortController().signal) => store.watch(Pod, {}, '1', signal).next();

test.each([
  ['as the status of the reply', (_, response) => response.writeHead(410).end(JSON.stringify(GONE))],
  ['as an event', (_, response) => response.end(`${JSON.stringify({ type: 'ERROR', object: GONE })}\n`)],
])('a watch reports a 410 %s as Expired', async (_, answer) => {
  await expect(firstOf(await storeOn(answer))).rejects.toMatchObject({ reason: 'Expired' });
});

test.each([
  ['ends at once', (_, response) => response.end()],
  ['goes silent', (_, response) => response.flushHeaders()],
])('a watch fails when it %s', async (_, answer) => {
  const store = await storeOn(answer, { silenceMs: 300 });
  await expect(firstOf(store)).rejects.toMatchObject({ reason: 'Unreachable' });
});

test('a watch that is aborted just ends', async () => {
  const stop = new AbortController();
  expect((await firstOf(await storeOn(() => stop.abort()), stop.signal)).done).toBe(true);
});

test('a grace period goes beside the preconditions, and an approval to its subresource', async () => {
  const calls = [];
  const store = await storeOn(async (request, response) => {
    calls.push(`${request.method} ${request.url} ${await text(request)}`);
    response.end('{"metadata":{}}');
  });
  await store.delete(Pod, { namespace: 'a', name: 'b' }, { uid: 'u', gracePeriodSeconds: 0 });
  const csr = { apiVersion: 'certificates.k8s.io/v1', kind: 'CertificateSigningRequest', plural: 'csrs' };
  await store.patch(csr, { namespace: '', name: 'c' }, {}, { manager: 'm', subresource: 'approval' });
  expect(calls.slice(1)).toEqual([
    'DELETE /api/v1/namespaces/a/pods/b {"preconditions":{"uid":"u"},"gracePeriodSeconds":0}',
    'PATCH /apis/certificates.k8s.io/v1/csrs/c/approval?fieldManager=m {}',
  ]);
});
