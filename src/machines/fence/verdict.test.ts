import { PassThrough, Writable } from 'node:stream';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { BACKLOG_BYTES, filterFrames } from './filter.ts';
import { parseRange } from './ranges.ts';
import { refusal } from './refusal.ts';
import { CLOSED, SPECIAL } from './rules.ts';
import { judge } from './verdict.ts';

const PUBLIC = '11.99.0.1';
const SYN = 2;
const options = { seed: 1, numRuns: 1000 };

const rangesOf = (...allow) => {
  const ranges = {
    allow: allow.map(parseRange),
    deny: [...CLOSED, ...SPECIAL, '11.22.33.0/24'].map(parseRange),
  };
  return () => ranges;
};

const hex = (text) => Buffer.from(text.replaceAll(' ', ''), 'hex');
const octets = (address) => address.split('.').map(Number);
const word = (number) => [number >> 8, number & 255];
const ETHERNET = '52550a000202 525400123456';

function ip(protocol, to, payload) {
  const header = [0x45, 0, ...word(20 + payload.length), 0, 0, 0x40, 0, 64, protocol, 0, 0, 10, 0, 2, 15];
  return Buffer.from([...hex(`${ETHERNET} 0800`), ...header, ...octets(to), ...payload]);
}

const tcp = (to, port = 80, flags = SYN) =>
  ip(6, to, [0xc0, 0, ...word(port), ...hex('ffffffff 00000007 50'), flags, ...hex('ffff 0000 0000')]);
const udp = (to, port) => ip(17, to, [0xc0, 0, ...word(port), 0, 10, 0, 0, 1, 2]);
const icmp = (to, type) => ip(1, to, [type, 0, 0, 0, 0, 0, 0, 0]);
const ARP = hex(`${ETHERNET} 0806 0001 0800 06 04 0001 525400123456 0a00020f 000000000000 0a000202`);

function changed(frame, at, ...bytes) {
  const copy = Buffer.from(frame);
  copy.set(bytes, at);
  return copy;
}

const withLength = (frame) => Buffer.from([0, 0, ...word(frame.length), ...frame]);

describe('the verdict on a frame', () => {
  test.each([
    ['TCP to a public address', tcp(PUBLIC), 'pass'],
    ['the same, padded', Buffer.concat([tcp(PUBLIC), Buffer.alloc(6)]), 'pass'],
    ['ARP', ARP, 'pass'],
    ['DNS over UDP', udp('10.0.2.3', 53), 'pass'],
    ['DNS over TCP', tcp('10.0.2.3', 53), 'pass'],
    ["another of the resolver's ports", tcp('10.0.2.3', 54), 'refuse'],
    ['DNS to the gateway', udp('10.0.2.2', 53), 'refuse'],
    ['DNS to a public server', udp(PUBLIC, 53), 'refuse'],
    ['TFTP', udp('10.0.2.2', 69), 'refuse'],
    ['DHCP', udp('255.255.255.255', 67), 'refuse'],
    ['ping', icmp(PUBLIC, 8), 'refuse'],
    ['an ICMP error', icmp(PUBLIC, 3), 'drop'],
    ['a reset to a closed address', tcp('10.1.1.1', 80, 4), 'drop'],
    ['GRE', changed(tcp(PUBLIC), 23, 47), 'drop'],
    ['IPv6', changed(tcp(PUBLIC), 12, 0x86, 0xdd), 'drop'],
    ['a VLAN tag', changed(tcp(PUBLIC), 12, 0x81, 0), 'drop'],
    ['NC-SI', changed(tcp(PUBLIC), 12, 0x88, 0xf8), 'drop'],
    ['IP options', changed(tcp(PUBLIC), 14, 0x46), 'drop'],
    ['a first fragment', changed(udp('10.0.2.3', 53), 20, 0x20), 'drop'],
    ['a later fragment', changed(tcp(PUBLIC), 20, 0, 1), 'drop'],
    ["another's source address", changed(tcp(PUBLIC), 29, 2), 'drop'],
    ["ARP in another's name", changed(ARP, 31, 2), 'drop'],
    ['a length beyond the frame', changed(tcp(PUBLIC), 16, 0, 41), 'drop'],
    ['a TCP header beyond the packet', changed(tcp(PUBLIC), 46, 0x60), 'drop'],
    ['a UDP length that differs', changed(udp('10.0.2.3', 53), 39, 9), 'drop'],
    ['a full frame', Buffer.concat([tcp(PUBLIC)], 1514), 'pass'],
    ['a longer one', Buffer.concat([tcp(PUBLIC)], 1515), 'drop'],
  ])('%s', (_, frame, verdict) => {
    expect(judge(frame, rangesOf())).toBe(verdict);
  });

  test.each([
    ['9.255.255.255', '10.0.0.0', '10.255.255.255', '11.0.0.0'],
    ['11.22.32.255', '11.22.33.0', '11.22.33.255', '11.22.34.0'],
    ['100.63.255.255', '100.64.0.0', '100.127.255.255', '100.128.0.0'],
    ['169.253.255.255', '169.254.0.0', '169.254.255.255', '169.255.0.0'],
    ['172.15.255.255', '172.16.0.0', '172.31.255.255', '172.32.0.0'],
    ['223.255.255.255', '224.0.0.0', '0.255.255.255', '1.0.0.0'],
  ])('after %s, %s to %s are refused, up to %s', (...addresses) => {
    expect(addresses.map((to) => judge(tcp(to), rangesOf()))).toEqual(['pass', 'refuse', 'refuse', 'pass']);
  });

  test("allowing everything opens TCP, except where slirp would reach the host's loopback", () => {
    const verdict = (frame) => judge(frame, rangesOf('0.0.0.0/0'));
    expect([verdict(tcp('192.168.0.1')), verdict(udp('192.168.0.1', 53))]).toEqual(['pass', 'refuse']);
    for (const to of ['10.0.2.2', '10.0.2.3', '10.0.2.255', '127.0.0.1', '0.0.0.0', '255.255.255.255'])
      expect(verdict(tcp(to)), to).toBe('refuse');
  });
});

/** Good frames with a few bytes changed, then cut or padded. Wholly random bytes would fail the first check. */
const mangled = fc
  .tuple(
    fc.constantFrom(
      ARP,
      tcp(PUBLIC),
      tcp('10.0.2.3', 53),
      tcp('10.9.0.1'),
      udp('10.0.2.3', 53),
      icmp(PUBLIC, 8),
    ),
    fc.array(fc.tuple(fc.integer({ min: 12, max: 41 }), fc.nat(255)), { maxLength: 3 }),
    fc.option(fc.nat(80), { freq: 2 }),
  )
  .map(([frame, changes, length]) =>
    Buffer.concat(
      [changes.reduce((sofar, [at, byte]) => changed(sofar, at, byte), frame)],
      length ?? frame.length,
    ),
  );

const sum = (bytes) => bytes.reduce((total, byte, at) => total + (at % 2 ? byte : byte * 256), 0) % 0xffff;

describe('whatever a guest sends', () => {
  test('only ARP, DNS and whole TCP packets to public addresses pass', () => {
    const isPublic = ([a, b, c]) =>
      ![0, 10, 127].includes(a) && a < 224 && !(a === 192 && b === 168) && `${[a, b, c]}` !== '11,22,33';
    const property = fc.property(mangled, (frame) => {
      if (judge(frame, rangesOf()) !== 'pass' || frame.readUInt16BE(12) === 0x0806) return;
      expect(frame.subarray(12, 15)).toEqual(hex('080045'));
      expect(frame.readUInt16BE(20) & 0x3fff).toBe(0);
      const isDns = frame.subarray(30, 34).join('.') === '10.0.2.3' && frame.readUInt16BE(36) === 53;
      expect(isDns || (frame[23] === 6 && isPublic(frame.subarray(30)))).toBe(true);
    });
    fc.assert(property, options);
  });

  test('a refusal comes from the destination, with sums that add up', () => {
    const property = fc.property(mangled, (frame) => {
      fc.pre(judge(frame, rangesOf()) === 'refuse');
      const reply = refusal(frame);
      expect([...reply.subarray(26, 34)]).toEqual([...frame.subarray(30, 34), 10, 0, 2, 15]);
      const pseudoHeader = reply[23] === 6 ? [...reply.subarray(26, 34), 0, 6, 0, 20] : [];
      expect([sum(reply.subarray(14, 34)), sum([...pseudoHeader, ...reply.subarray(34)])]).toEqual([0, 0]);
    });
    fc.assert(property, { ...options, numRuns: 300 });
  });

  test('each frame is judged by itself, however the stream is cut up', () => {
    const property = fc.property(fc.array(mangled), fc.integer({ min: 1, max: 200 }), (sent, size) => {
      const wires = { frames: new PassThrough(), passed: new PassThrough(), refusals: new PassThrough() };
      filterFrames(wires, rangesOf());
      const stream = Buffer.concat(sent.map(withLength));
      for (let at = 0; at < stream.length; at += size)
        wires.frames.emit('data', stream.subarray(at, at + size));
      const those = (verdict) => sent.filter((frame) => judge(frame, rangesOf()) === verdict);
      const expectOn = (wire, frames) =>
        expect(wire.read()?.toString('hex') ?? '').toBe(
          Buffer.concat(frames.map(withLength)).toString('hex'),
        );
      expectOn(wires.passed, those('pass'));
      expectOn(wires.refusals, those('refuse').map(refusal));
    });
    fc.assert(property, { ...options, numRuns: 200 });
  });
});

test('a reset is one that the sender will believe', () => {
  const fields = (flags) => refusal(tcp('10.1.1.1', 80, flags)).subarray(34, 48);
  expect(fields(SYN)).toEqual(hex('0050 c000 00000000 00000000 50 14'));
  expect(fields(16)).toEqual(hex('0050 c000 00000007 00000000 50 04'));
});

test('a flood that QEMU does not read is dropped, not kept', () => {
  const stuck = () => new Writable({ write() {} });
  const wires = { frames: new PassThrough(), passed: stuck(), refusals: stuck() };
  filterFrames(wires, rangesOf());
  const chunk = Buffer.concat(Array(200).fill(Buffer.concat([tcp(PUBLIC), tcp('10.1.1.1')].map(withLength))));
  for (let round = 0; round < 100; round++) wires.frames.emit('data', chunk);
  for (const { writableLength } of [wires.passed, wires.refusals]) {
    expect(writableLength).toBeGreaterThanOrEqual(BACKLOG_BYTES);
    expect(writableLength).toBeLessThan(BACKLOG_BYTES + chunk.length);
  }
});
