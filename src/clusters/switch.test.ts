import { Duplex } from 'node:stream';
import { setImmediate as turn } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Switch } from './switch.ts';

function packet(from, to, size = 20) {
  const bytes = Buffer.alloc(size, 7);
  bytes.set([0x45, 0, size >> 8, size & 0xff]);
  bytes.set(`${from}.${to}`.split('.').map(Number), 12);
  return bytes;
}

function node(hub, slot, { reads = true } = {}) {
  const got = [];
  const stream = new Duplex({ read() {}, write: (chunk, _, done) => reads && (got.push(chunk), done()) });
  hub.plug(slot, stream);
  return { stream, got, send: (...chunks) => (chunks.forEach((chunk) => stream.push(chunk)), turn()) };
}

test('packets arrive whole and in order, however the stream is cut up', async () => {
  const sizes = fc.array(fc.integer({ min: 20, max: 3000 }), { maxLength: 10 });
  const property = fc.asyncProperty(sizes, fc.integer({ min: 1, max: 4000 }), async (lengths, step) => {
    const hub = new Switch();
    const [one, two] = [node(hub, 1), node(hub, 2)];
    const packets = lengths.map((size) => packet('10.244.1.5', '10.244.2.9', size));
    const all = Buffer.concat(packets);
    const chunks = Array.from({ length: Math.ceil(all.length / step) }, (_, n) =>
      all.subarray(n * step, (n + 1) * step),
    );
    await one.send(...chunks);
    expect(two.got.map((each) => each.toString('hex'))).toEqual(packets.map((each) => each.toString('hex')));
  });
  await fc.assert(property, { seed: 7, numRuns: 50 });
});

test("a node sends only from its own addresses, and only to its cluster's other nodes", async () => {
  const hub = new Switch();
  const [one, two, three] = [node(hub, 1), node(hub, 2), node(hub, 3)];
  const stranger = node(new Switch(), 2);
  const honest = packet('10.254.0.1', '10.254.0.2');
  await one.send(
    ...['10.244.3.5', '10.254.0.3', '10.254.1.1', '11.244.1.5'].map((from) => packet(from, '10.244.2.9')),
    ...['10.244.1.6', '10.244.4.1', '10.96.0.2', '10.254.1.2', '192.168.2.2'].map((to) =>
      packet('10.244.1.5', to),
    ),
    honest,
  );
  expect([one.got, two.got, three.got, stranger.got]).toEqual([[], [honest], [], []]);
});

test('a node that does not read costs a bounded queue, and stalls no other', async () => {
  const hub = new Switch();
  const [one, stuck, three] = [node(hub, 1), node(hub, 2, { reads: false }), node(hub, 3)];
  const flood = Array.from({ length: 200 }, () => packet('10.244.1.5', '10.244.2.9', 65_000));
  await one.send(...flood, packet('10.244.1.5', '10.244.3.9'));
  expect(stuck.stream.writableLength).toBeLessThan(5_000_000);
  expect(three.got).toHaveLength(1);
});

test('tiny packets that wait are charged for the memory that they take', async () => {
  const hub = new Switch();
  const [one, stuck, three] = [node(hub, 1), node(hub, 2, { reads: false }), node(hub, 3)];
  const flood = (to) => Buffer.alloc(20 * 20_000, packet('10.244.1.5', to));
  await one.send(flood('10.244.2.9'));
  expect(stuck.stream.writableLength / 20).toBeLessThan(10_000);

  // What has been sent is charged no longer.
  for (let round = 0; round < 100; round++) await one.send(packet('10.244.1.5', '10.244.3.9', 65_000));
  expect(three.got).toHaveLength(100);
  expect(three.got[0].buffer.byteLength).toBe(65_000);
});

test.each([
  ['is not IPv4', Buffer.alloc(40, 0x60)],
  ['is shorter than its header', Buffer.from([0x45, 0, 0, 0, ...Array.from({ length: 16 }, () => 0)])],
])('a stream whose packet %s is closed, and its successor works', async (_, bytes) => {
  const hub = new Switch();
  const [bad, two] = [node(hub, 1), node(hub, 2)];
  await bad.send(bytes);
  expect(bad.stream.destroyed).toBe(true);
  const again = node(hub, 1);
  await two.send(packet('10.244.2.9', '10.244.1.5'));
  expect(again.got).toHaveLength(1);
});
