import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { PassThrough } from 'node:stream';
import ssh2 from 'ssh2';
import { expect, onTestFinished, test } from 'vitest';
import { generateSshKey } from '../../host/ssh-key.ts';
import { enforceWindows, pace } from './wire.ts';

/** Both ends of a real channel, so that an ssh2 whose internals have moved fails here. */
async function aChannel() {
  const listener = createServer().listen(0, '127.0.0.1');
  await once(listener, 'listening');
  const sock = connect(listener.address().port, '127.0.0.1');
  const [socket] = await once(listener, 'connection');
  onTestFinished(() => void [listener.close(), sock.destroy(), socket.destroy()]);
  const server = new ssh2.Server({ hostKeys: [generateSshKey().privateKey] });
  server.injectSocket(socket);
  const client = new ssh2.Client().on('error', () => {}).connect({ sock, username: 'me' });
  const [peer] = await once(server, 'connection');
  peer.on('error', () => {}).on('authentication', (attempt) => attempt.accept());
  peer.on('session', (accept) => accept().on('shell', (grant) => grant()));
  await once(client, 'ready');
  const channel = await new Promise((resolve) => client.shell(false, (_, opened) => resolve(opened)));
  return { peer, socket, client, channel };
}

test('a peer may fill its window, and is cut off for going past it', async () => {
  const { peer, socket, client, channel } = await aChannel();
  enforceWindows(peer, socket);
  await new Promise((resolve) => channel.write(Buffer.alloc(channel.outgoing.window - 1), resolve));
  expect(await new Promise((resolve) => client.shell(false, resolve))).toBeUndefined();
  channel.outgoing.window += 2 ** 22;
  channel.write(Buffer.alloc(2 ** 22));
  await expect.poll(() => socket.destroyed).toBe(true);
});

test('reading stops while too much is unsent, and goes on once it has been sent', async () => {
  const { peer } = await aChannel();
  const [source, outlet] = [new PassThrough(), new PassThrough()];
  source.on('data', (chunk) => outlet.write(chunk));
  pace(source, peer, outlet);
  for (let mib = 0; mib < 20; mib++) source.write(Buffer.alloc(2 ** 20));
  await expect.poll(() => source.isPaused()).toBe(true);
  expect(outlet.writableLength).toBeLessThanOrEqual(5 * 2 ** 20);
  let received = 0;
  outlet.on('data', ({ length }) => (received += length));
  await expect.poll(() => received).toBe(20 * 2 ** 20);
});
