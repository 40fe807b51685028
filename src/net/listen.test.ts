import { once } from 'node:events';
import { connect } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { listen } from './listen.ts';

test('a refused upgrade is let go, though its caller never hangs up', async () => {
  const listener = await listen({ host: '127.0.0.1', port: 0 });
  const socket = connect({ host: '127.0.0.1', port: listener.port, allowHalfOpen: true });
  onTestFinished(() => (socket.destroy(), listener.close()));
  socket.write('GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n');
  expect(String(await once(socket, 'data'))).toMatch(/^HTTP\/1.1 503 /);
  await expect.poll(() => listener.connections, { interval: 5, timeout: 2000 }).toBe(0);
});
