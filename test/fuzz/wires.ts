// Byte streams between hosts and guests. However one is cut into chunks, it must be read the same.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import type { Stats } from 'node:fs';
import type { IncomingHttpHeaders } from 'node:http2';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { Duplex, Readable } from 'node:stream';
import { setImmediate } from 'node:timers/promises';
import fc from 'fast-check';
import { messageOf } from '../../src/host/errors.ts';
import { Reader, sized, uint32, uint64 } from '../../src/host/ssh-wire.ts';
import { filterFrames } from '../../src/machines/fence/filter.ts';
import { parseRange } from '../../src/machines/fence/ranges.ts';
import { encodeAttributes, readAttributes } from '../../src/machines/guest/sftp/attributes.ts';
import { serveSftp } from '../../src/machines/guest/sftp/server.ts';
import { encodeFrame, type Frame, frameReader, GREETING, Kind } from '../../src/machines/mux/frames.ts';
import { readJson } from '../../src/machines/mux/json.ts';
import { Mux } from '../../src/machines/mux/mux.ts';
import { readPackets } from '../../src/machines/packets.ts';
import { Qmp } from '../../src/machines/qemu/qmp.ts';
import { pack, readRefusal, unpack } from '../../src/net/tunnel/wire.ts';
import { inFolder, must, refusedWith, target } from './harness.ts';
import { bytes, chunked, cuts, damagedBytes, damagedJson, json, jsonObject } from './inputs.ts';

const u32 = fc.integer({ min: 0, max: 2 ** 32 - 1 });

/** Valid items, their bytes with some damage, and where to cut. */
function streams<T>(item: fc.Arbitrary<T>, encode: (items: T[]) => Buffer) {
  return fc
    .array(item, { maxLength: 6 })
    .chain((items) => fc.record({ items: fc.constant(items), damaged: damagedBytes([encode(items)]), cuts }));
}

/** A peer that says `chunks` and ends, and what it is told. */
function peer(chunks: Buffer[]): { wire: Duplex; heard: Buffer[] } {
  const [left, heard] = [[...chunks], [] as Buffer[]];
  const wire = new Duplex({
    readableObjectMode: true,
    read: () => void wire.push(left.shift() ?? null),
    write: (chunk: Buffer, _, done) => done(void heard.push(chunk)),
  });
  return { wire, heard };
}

const frame = fc.record(
  { kind: fc.nat(7), id: fc.oneof(fc.nat(4), u32), payload: fc.oneof(bytes(20), u32.map(uint32)) },
  { noNullPrototype: true },
);
const muxBytes = (frames: Frame[]) => Buffer.concat([Buffer.from(GREETING), ...frames.map(encodeFrame)]);

function framesIn(chunks: Buffer[]): unknown[] {
  const found: unknown[] = [];
  try {
    chunks.forEach(frameReader(Boolean, (each) => found.push(each)));
  } catch (error) {
    assert.match(messageOf(error), /another protocol|too large/);
    found.push(messageOf(error));
  }
  return found;
}

const packet = bytes(40, 20).map((each) => {
  each.writeUInt32BE(0x45_00_00_00 + each.length);
  return each;
});

async function packetsIn(chunks: Buffer[]): Promise<Buffer[]> {
  const [stream, found] = [Readable.from(chunks), [] as Buffer[]];
  readPackets(stream, (each) => found.push(each));
  await once(stream, 'close');
  return found;
}

/** From the guest, to an open address and a denied one. None is sent anywhere. */
const ETHERNET = ['cb007107', 'c0000207'].flatMap((to) =>
  [
    ['06', '9c40005000000001000000005002ffff00000000'],
    ['11', `9c40003500140000${'00'.repeat(12)}`],
    ['01', `0800000000010001${'00'.repeat(12)}`],
  ].map(([protocol, payload]) =>
    Buffer.from(`${'52'.repeat(12)}0800450000280000400040${protocol}00000a00020f${to}${payload}`, 'hex'),
  ),
);

async function filtered(chunks: Buffer[]): Promise<Buffer[][]> {
  const [frames, passed, refusals] = [Readable.from(chunks), peer([]), peer([])];
  const wires = { frames, passed: passed.wire, refusals: refusals.wire };
  filterFrames(wires, () => ({ allow: [], deny: [parseRange('192.0.2.0/24')] }));
  await once(frames, 'close');
  return [passed, refusals].map(({ heard }) => recordsIn(Buffer.concat(heard)));
}

function recordsIn(all: Buffer): Buffer[] {
  const found: Buffer[] = [];
  for (let at = 0; at < all.length; at += 4 + all.readUInt32BE(at))
    found.push(all.subarray(at + 4, at + 4 + all.readUInt32BE(at)));
  return found;
}

/** Only requests that name a handle, or are unknown. One with a damaged path would act on this host's files. */
const sftpRequest = fc.record({
  type: fc.constantFrom(4, 5, 6, 8, 10, 12, 0, 99),
  id: u32,
  body: damagedBytes([Buffer.concat([sized('0'), uint64(5), sized('data')])], 1000),
});

const QMP = [
  { QMP: {} },
  { return: {} },
  { event: 'MIGRATION', data: { status: 'completed' } },
  { error: { desc: 'no' } },
];

export const wires = [
  target('mux frames', streams(frame, muxBytes), ({ items, damaged, cuts }) => {
    assert.deepEqual(framesIn(chunked(muxBytes(items), cuts)), items);
    assert.deepEqual(framesIn(chunked(damaged, cuts)), framesIn([damaged]));
  }),

  target(
    'mux sessions',
    streams(frame, (frames) => muxBytes([{ kind: Kind.open, id: 2, payload: Buffer.from('a') }, ...frames])),
    async ({ damaged, cuts }) => {
      const { wire, heard } = peer(chunked(damaged, cuts));
      const taken: Duplex[] = [];
      const route = async () => (stream: Duplex) => void taken.push(stream.on('error', Boolean).resume());
      const mux = new Mux(wire, { side: 'host', route, maxIncoming: 2 });
      await Promise.all([mux.closed, mux.ready.catch(refusedWith(['ChannelClosed']))]);
      await setImmediate();
      await assert.rejects(mux.open('a'), {
        reason: 'ChannelClosed',
        message: /^(?!.*(out of range|bounds|undefined))/,
      });
      must(taken.every((stream) => stream.destroyed));
      must(framesIn(heard).every((each) => typeof each === 'object'));
    },
  ),

  target('JSON on a stream', fc.tuple(json, cuts, fc.nat(60)), async ([value, at, most]) => {
    const text = Buffer.from(JSON.stringify(value));
    const read = readJson(Readable.from(chunked(text, at)), most);
    if (text.length > most) await assert.rejects(read, /is over/);
    else assert.deepEqual(await read, value);
  }),

  target('IPv4 packets', streams(packet, Buffer.concat), async ({ items, damaged, cuts }) => {
    assert.deepEqual(await packetsIn(chunked(Buffer.concat(items), cuts)), items);
    assert.deepEqual(await packetsIn(chunked(damaged, cuts)), await packetsIn([damaged]));
  }),

  target(
    'the filter of the fence',
    fc.tuple(fc.array(damagedBytes(ETHERNET, 2000), { maxLength: 5 }), cuts),
    async ([frames, at]) => {
      const whole = Buffer.concat(frames.map((each) => sized(each)));
      const [passed = [], refusals = []] = await filtered(chunked(whole, at));
      assert.deepEqual([passed, refusals], await filtered([whole]));
      for (const each of passed) {
        must(frames.some((sent) => sent.equals(each)));
        if (each.readUInt16BE(12) === 0x0800) assert.notEqual(each.toString('hex', 30, 33), 'c00002');
      }
      for (const reply of refusals) {
        const sum = Array.from({ length: 10 }, (_, index) => reply.readUInt16BE(14 + 2 * index));
        assert.equal(sum.reduce((a, b) => a + b) % 0xffff, 0);
        assert.equal(reply.subarray(30, 34).join('.'), '10.0.2.15');
      }
    },
  ),

  target('ssh wire', fc.tuple(u32, fc.maxSafeNat(), bytes(20), fc.nat()), ([small, large, data, cut]) => {
    const whole = Buffer.concat([uint32(small), uint64(large), sized(data)]);
    const read = (reader: Reader) => [reader.uint32(), reader.uint64(), reader.sized()];
    assert.deepEqual(read(new Reader(whole)), [small, large, data]);
    assert.throws(() => read(new Reader(whole.subarray(0, cut % whole.length))), /too short/);
  }),

  target('sftp attributes', fc.tuple(fc.maxSafeNat(), u32, u32, u32), ([size, uid, mode, time]) => {
    const stats = { size, uid, gid: 1, mode, atimeMs: time * 1000, mtimeMs: 999 } as Stats;
    const expected = { size, owner: [uid, 1], mode: mode & 0o7777, times: [time, 0] };
    assert.deepEqual(readAttributes(new Reader(encodeAttributes(stats))), expected);
  }),

  target(
    'sftp packets',
    fc.tuple(fc.array(sftpRequest, { maxLength: 5 }), cuts, fc.boolean()),
    async ([requests, at, endsBadly]) => {
      const packets = requests.map(({ type, id, body }) => sized(Buffer.of(type), uint32(id), body));
      const { wire, heard } = peer(chunked(Buffer.concat([...packets, uint32(endsBadly ? -1 : 9)]), at));
      await (endsBadly ? assert.rejects(serveSftp(wire), /too long/) : serveSftp(wire));
      const replies = recordsIn(Buffer.concat(heard)).map((reply) => new Reader(reply));
      assert.deepEqual(
        replies.map((reply) => [reply.byte(), reply.uint32(), reply.uint32() > 1]),
        requests.map(({ id }) => [101, id, true]),
      );
    },
  ),

  target(
    'tunnel and ingress messages',
    fc.tuple(jsonObject, damagedJson([{ reason: 'Refused', message: 'no', next: 'Ask again.' }], 16_000)),
    ([message, text]) => {
      assert.deepEqual(unpack(pack(message) as IncomingHttpHeaders), message);
      const refusal = readRefusal(unpack({ 'tender-message': Buffer.from(text).toString('base64url') }));
      assert.match(refusal.reason + refusal.message + refusal.next, /^\P{Cc}{0,3000}$/u);
    },
  ),

  target(
    'QMP',
    fc.array(damagedJson(QMP), { maxLength: 3 }),
    (lines) =>
      inFolder(async (folder) => {
        const path = join(folder, 'qmp');
        const server = createServer((socket) =>
          socket.on('error', Boolean).once('data', () => socket.end(`${lines.join('\n')}\n`)),
        );
        await once(server.listen(path), 'listening');
        try {
          await Qmp.session(path, async () => {});
          must(lines.some((line) => line.includes('return')));
        } catch (error) {
          assert.match(messageOf(error), /^QEMU /);
        } finally {
          server.close();
        }
      }),
    4,
  ),
];
