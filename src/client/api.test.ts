import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { scratch } from '../../test/support/scratch.ts';
import { Api } from './api.ts';

test('more calls at once than the socket can queue are all answered', async () => {
  const api = new Api({ home: scratch() });
  const daemon = createServer((request, response) => response.end(JSON.stringify(request.url)));
  await once(daemon.listen({ path: api.home.path('daemon.sock'), backlog: 4 }), 'listening');
  onTestFinished(() => daemon.close());

  const paths = Array.from({ length: 50 }, (_, index) => `/${index}`);
  expect(await Promise.all(paths.map((path) => api.json(path, { passive: true })))).toEqual(paths);
});
