import { EventEmitter, once } from 'node:events';
import { connect, createServer } from 'node:net';
import ssh2 from 'ssh2';
import { expect, onTestFinished, test } from 'vitest';
import { systemClock } from '../../host/clock.ts';
import { generateSshKey } from '../../host/ssh-key.ts';
import { terminal } from './terminal.ts';

/** A member is root in its guest, and so the ssh server there may do anything. */
async function aTerminal() {
  const key = generateSshKey();
  const listener = createServer().listen(0, '127.0.0.1');
  await once(listener, 'listening');
  const stream = connect(listener.address().port, '127.0.0.1');
  const [far] = await once(listener, 'connection');
  onTestFinished(() => void [listener.close(), stream.destroy(), far.destroy()]);
  const shell = new Promise((resolve) =>
    new ssh2.Server({ hostKeys: [key.privateKey] }, (peer) => {
      peer.on('error', () => {}).on('authentication', (attempt) => attempt.accept());
      peer.on('session', (accept) =>
        accept()
          .on('pty', (grant) => grant())
          .on('shell', (grant) => resolve(grant())),
      );
    }).injectSocket(far),
  );
  const status = { phase: 'Held', contract: { hostKeys: { keys: [key] } } };
  const contract = { metadata: { name: 'dev' }, spec: { computeKind: 'vm' }, status };
  const premises = {
    runtime: { clock: systemClock },
    requesterOf: async () => ({ dial: async () => stream, sshKey: key }),
  };
  const told = [];
  const page = Object.assign(new EventEmitter(), {
    bufferedAmount: 0,
    pause() {},
    resume() {},
    send: (data) => typeof data === 'string' && told.push(JSON.parse(data)),
  });
  const talk = terminal(premises, { store: { get: async () => contract } }, 'dev', new URLSearchParams());
  void talk(page, new AbortController().signal);
  await expect.poll(() => told, { interval: 5 }).toEqual([{ type: 'ready' }]);
  return { page, told, stream, shell: await shell };
}

test('a guest that sends past its window is cut off', async () => {
  const { stream, shell } = await aTerminal();
  shell.outgoing.window += 2 ** 23;
  // ssh2 drops what comes once the window is exactly spent, and keeps all that comes once it is overdrawn.
  shell.outgoing.packetSize = 30_011;
  shell.on('error', () => {}).write(Buffer.alloc(2 ** 23));
  await expect.poll(() => stream.destroyed, { interval: 5 }).toBe(true);
});

test('what waits for a guest that reads nothing is bounded, resizes too', async () => {
  const { page, told, stream } = await aTerminal();
  stream.cork();
  stream.write(Buffer.alloc(2 ** 23));
  page.emit('message', Buffer.from('{"type":"resize","cols":80,"rows":24}'), false);
  await expect.poll(() => told.at(-1), { interval: 5 }).toMatchObject({ reason: 'TooMuchInput' });
});
