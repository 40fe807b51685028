import { expect, test } from 'vitest';
import * as z from 'zod';
import { log } from '../../test/support/log.ts';
import { loopbackHttp, serve } from '../../test/support/network.ts';
import { MAX_BODY_BYTES } from '../net/http.ts';
import { readBody, xrpcApp } from './xrpc-server.ts';
import { procedure, query, XrpcError } from './xrpc.ts';

async function start() {
  const app = xrpcApp(log)
    .post('/xrpc/echo', async (c) => c.json(await readBody(c, z.looseObject({ text: z.string() }))))
    .get('/xrpc/crash', () => Promise.reject(new Error('a private detail')))
    .get('/xrpc/rant', () => Promise.reject(new XrpcError(409, 'Conflict', `\x1b[2J${'x'.repeat(9000)}`)));
  return { http: loopbackHttp(), url: (await serve(() => app)).url };
}

test('a procedure takes and returns JSON', async () => {
  const { http, url } = await start();
  expect(await procedure(http, url, 'echo', { text: 'hi' })).toEqual({ text: 'hi' });
});

test.each([
  ['not JSON', '{'],
  ['of the wrong shape', '{"text":1}'],
  ['nested deeply', `{"text":"","a":${'['.repeat(50_000)}${']'.repeat(50_000)}}`],
])('a body that is %s is an invalid request', async (_, body) => {
  const { http, url } = await start();
  const reply = await http.request(`${url}/xrpc/echo`, { method: 'POST', body });
  expect([reply.status, JSON.parse(reply.body).error]).toEqual([400, 'InvalidRequest']);
});

test.each([{}, { 'transfer-encoding': 'chunked' }])('a body is capped, with headers %j', async (headers) => {
  const { http, url } = await start();
  const post = (size) =>
    http.request(`${url}/xrpc/echo`, { method: 'POST', headers, body: '{"text":""}'.padEnd(size) });
  expect((await post(MAX_BODY_BYTES)).status).toBe(200);
  expect((await post(MAX_BODY_BYTES + 1)).status).toBe(413);
});

test('an unknown method is 501, and a crash gives nothing away', async () => {
  const { http, url } = await start();
  await expect(query(http, url, 'other')).rejects.toMatchObject({
    status: 501,
    reason: 'MethodNotImplemented',
  });
  await expect(query(http, url, 'crash')).rejects.toMatchObject({
    status: 500,
    message: expect.not.stringContaining('private'),
  });
});

test("a peer's error is cut short and cannot drive a terminal", async () => {
  const { http, url } = await start();
  await expect(query(http, url, 'rant')).rejects.toMatchObject({
    status: 409,
    reason: 'Conflict',
    message: expect.stringMatching(/^ \[2Jx{296}$/),
  });
});
