import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { buffer, text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { openChannel } from './channel.ts';
import { encodeFrame, GREETING, Kind, MAX_PAYLOAD } from './mux/frames.ts';
import { Mux } from './mux/mux.ts';

async function socketPair() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const host = connect(server.address().port, '127.0.0.1');
  const [guest] = await once(server, 'connection');
  server.close();
  onTestFinished(() => void host.destroy());
  return { host, guest: guest.on('error', () => {}) };
}

/** A channel to a stand-in agent that gives every stream to `take`. */
async function setUp(take, onCall = () => {}) {
  const { host, guest } = await socketPair();
  const agent = new Mux(guest, { side: 'guest', maxIncoming: 10, route: async () => take });
  return { agent, wire: guest, channel: await openChannel(host, onCall) };
}

const frame = (kind, id, size = 0) => encodeFrame({ kind, id, payload: Buffer.alloc(size) });

test('a stream that nobody reads holds up its writer and no other stream', async () => {
  const { channel } = await setUp((stream) => stream.pipe(stream));
  const bytes = randomBytes(4_000_000);
  const stalled = (await channel.dial(1)).end(bytes);
  expect((await buffer((await channel.dial(2)).end(bytes))).equals(bytes)).toBe(true);
  expect(stalled.writableFinished).toBe(false);
  expect((await buffer(stalled)).equals(bytes)).toBe(true);
});

test('what was sent before a hang-up can be read, and a cut is not mistaken for an end', async () => {
  const finished = await setUp((stream) => stream.end('all', () => stream.destroy()));
  expect(await text(await finished.channel.dial(1))).toBe('all');
  const cut = await setUp((stream) => stream.write('half', () => stream.destroy()));
  await expect(cut.channel.dial(1).then(text)).rejects.toThrow('Premature close');
});

test('an agent of another version is refused', async () => {
  const { host, guest } = await socketPair();
  guest.write(GREETING.replace('1', '2'));
  await expect(openChannel(host, () => {})).rejects.toThrow('another version');
});

const hostKeys = [{ type: 'ssh-ed25519', publicKey: 'AAAA' }];

test.each([
  ['no key', { hostKeys: [], warnings: [] }],
  ['a line break in a key', { hostKeys: [{ type: 'ssh-ed25519', publicKey: 'AAAA\n* x' }], warnings: [] }],
  ['an escape in a warning', { hostKeys, warnings: ['\x1b[2J'] }],
  ['too many bytes', { hostKeys, warnings: [], padding: 'x'.repeat(20_000) }],
])('a report with %s is refused', async (_title, report) => {
  const { channel } = await setUp((stream) => stream.end(JSON.stringify(report)));
  await expect(channel.provision({ hostname: 'a', userData: '' })).rejects.toMatchObject({
    reason: 'BadReport',
  });
});

test('a guest can open 32 calls at once, and nothing else', async () => {
  const calls = [];
  const { agent } = await setUp(undefined, (call) => calls.push(call));
  await expect(agent.open('port 22')).rejects.toMatchObject({ reason: 'Refused' });
  await Promise.all(Array.from({ length: 32 }, () => agent.open('control')));
  await expect(agent.open('control')).rejects.toMatchObject({ reason: 'Refused' });
  await once(calls[0].destroy(), 'close');
  await agent.open('control');
  expect(calls).toHaveLength(33);
});

test.each([
  ['an oversized frame', [frame(Kind.data, 1, MAX_PAYLOAD + 1)]],
  ['more than its window', Array(20).fill(frame(Kind.data, 1, MAX_PAYLOAD))],
  ['a flood of empty frames', Array(5000).fill(frame(Kind.data, 1))],
  ['data after the end', [frame(Kind.end, 1), frame(Kind.data, 1, 1)]],
  ["one of the host's ids", [frame(Kind.open, 3)]],
  ['an unknown kind of frame', [frame(99, 1)]],
])('a guest that sends %s loses its channel', async (_title, frames) => {
  const { channel, wire } = await setUp(() => {});
  await channel.dial(1);
  wire.write(Buffer.concat(frames));
  await expect(channel.closed).resolves.toBeUndefined();
});
