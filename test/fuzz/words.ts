// What people type or paste: quantities, flags, codes and keys.
import assert from 'node:assert/strict';
import { BlockList } from 'node:net';
import { InvalidArgumentError } from 'commander';
import fc from 'fast-check';
import ssh2 from 'ssh2';
import * as flags from '../../src/cli/parse.ts';
import { parseQuantity } from '../../src/clusters/scaler/amounts.ts';
import { fingerprintOf } from '../../src/host/ssh-key.ts';
import { sized } from '../../src/host/ssh-wire.ts';
import { readCode, writeCode } from '../../src/kinds/invitation-code.ts';
import { readLoginKey } from '../../src/kinds/login-key.ts';
import { formatSeconds, formatSize, parseDuration, parsePorts, parseSize } from '../../src/kinds/quantity.ts';
import { sshPublicKey } from '../../src/kinds/ssh-public-key.ts';
import { contains, formatRange, parseAddress, parseRange } from '../../src/machines/fence/ranges.ts';
import { dialTarget, parseDialTarget } from '../../src/machines/node-protocol.ts';
import { hostKeyOf, hostKeysFault } from '../../src/market/host-keys.ts';
import { ticketIn } from '../../src/net/iroh/ticket.ts';
import { must, orRefused, target } from './harness.ts';
import { bytes, damagedBytes, damagedText, word } from './inputs.ts';

const amount = fc.integer({ min: 1, max: 8000 });
const hex16 = bytes(16, 16).map((each) => each.toString('hex'));
const code = fc.record(
  {
    url: fc
      .tuple(
        fc.constantFrom('192.0.2.7', 'market.example', '[2001:db8::1]'),
        fc.integer({ min: 1, max: 65_535 }),
      )
      .map(([host, port]) => new URL(`https://${host}:${port}`).origin),
    pin: hex16,
    secret: hex16,
  },
  { noNullPrototype: true },
);

const BLOBS = {
  'ssh-ed25519': [sized(Buffer.alloc(32, 7))],
  'ssh-rsa': [sized(Buffer.of(1, 0, 1)), sized(Buffer.of(0), Buffer.alloc(256, 0xc5))],
  'ecdsa-sha2-nistp256': [sized('nistp256'), sized(Buffer.of(4), Buffer.alloc(64, 9))],
};
const keyLines = fc.constantFrom(...Object.entries(BLOBS)).chain(([type, fields]) => {
  const blob = Buffer.concat([sized(type), ...fields]);
  const lineOf = (each: Buffer) => `${type} ${each.toString('base64')} me@host`;
  return fc.oneof(damagedBytes([blob]).map(lineOf), damagedText([lineOf(blob)]));
});

const FLAGS = [
  flags.port,
  flags.size,
  flags.duration,
  flags.durationOrNone,
  flags.did,
  flags.who,
  flags.name,
];

export const words = [
  target('sizes', damagedText(['512M', '4g', '1.5Gi', '2 TB', '100']), (text) => {
    const size = parseSize(text);
    if (size === undefined) return;
    must(Number.isSafeInteger(size) && size > 0);
    assert.equal(parseSize(formatSize(size)), size);
  }),

  target('durations', damagedText(['90s', '1h30m', '2d', '1.5h', '45', '1d2h3m4s']), (text) => {
    const seconds = parseDuration(text);
    if (seconds === undefined) return;
    must(Number.isSafeInteger(seconds) && seconds >= 1);
    assert.equal(parseDuration(formatSeconds(seconds)), seconds);
  }),

  target('units', fc.tuple(amount, fc.nat(3)), ([count, power]) => {
    const unit = 'KMGT'.charAt(power);
    assert.equal(parseSize(`${count}${unit}`), Number(BigInt(count) << BigInt(10 * power + 10)));
    assert.equal(parseQuantity(`${count}${unit}i`), parseSize(`${count}${unit}`));
    assert.equal(parseQuantity(`${count}m`, 3), count);
    assert.equal(parseQuantity((count / 1000).toFixed(3), 3), count);
    assert.equal(parseDuration(`${count}h${power}m`), count * 3600 + power * 60);
  }),

  target('Kubernetes quantities', damagedText(['100m', '1.5', '32Mi', '1e3', '+2.007k']), (text) => {
    must(!Number.isNaN(parseQuantity(text, 3)));
  }),

  target('port ranges', damagedText(['20000-20100', '1-65535']), (text) => {
    const ports = parsePorts(text);
    if (!ports) return;
    must(ports.from >= 1 && ports.from <= ports.to && ports.to <= 65_535);
    assert.deepEqual(text.split('-').map(Number), [ports.from, ports.to]);
  }),

  target(
    'address ranges',
    fc.tuple(damagedText(fc.tuple(fc.ipV4(), fc.nat(32)).map((parts) => parts.join('/'))), fc.ipV4()),
    ([text, other]) => {
      const range = orRefused(['Invalid'], () => parseRange(text));
      if (!range) return;
      assert.deepEqual(parseRange(formatRange(range)), range);
      const [address = '', prefix] = text.split('/');
      const reference = new BlockList();
      reference.addSubnet(address, Number(prefix));
      for (const each of [address, other])
        assert.equal(contains([range], parseAddress(each)), reference.check(each));
    },
  ),

  target('dial targets', damagedText(['tcp 10.244.1.7:8080', 'tcp 10.0.0.1:10250']), (text) => {
    const found = parseDialTarget(text);
    if (!found) return;
    must(found.port <= 65_535);
    assert.deepEqual(parseDialTarget(dialTarget(found.address, found.port)), found);
  }),

  target(
    'flags',
    fc.oneof(
      word,
      damagedText(['8080', '4G', '2h', 'did:plc:abc', '@Al.example', 'A=b', '10.0.0.0/8', 'infra/a']),
    ),
    (text) => {
      function taken<T>(parse: (text: string) => T): T | undefined {
        try {
          return parse(text);
        } catch (error) {
          if (error instanceof InvalidArgumentError) return undefined;
          throw error;
        }
      }
      for (const parse of FLAGS) {
        const value = taken<unknown>(parse);
        if (value !== undefined) assert.equal(parse(String(value)), value);
      }
      must(taken(flags.variable)?.every((part) => typeof part === 'string') ?? true);
      for (const range of taken(flags.ranges) ?? []) parseRange(range);
      orRefused(['Invalid'], () => flags.objectName(text));
    },
  ),

  target(
    'invitation codes',
    code.chain((sent) => fc.tuple(fc.constant(sent), damagedText([writeCode(sent)]))),
    ([sent, text]) => {
      assert.deepEqual(readCode(writeCode(sent)), sent);
      assert.deepEqual(orRefused(['Invalid'], () => readCode(text)) ?? sent, sent);
    },
  ),

  target('ssh public keys', keyLines, (line) => {
    const { success, error } = sshPublicKey.safeParse(line);
    if (success) assert.doesNotMatch(line, /[\r\n]./s);
    else must(error.issues.every(({ message }) => message.length < 200));
  }),

  target('login keys', keyLines, (line) => {
    const key = orRefused(['Invalid'], () => readLoginKey(line));
    if (!key) return;
    // A login is matched by the key as ssh sends it.
    const reference = ssh2.utils.parseKey(`${key.type} ${key.data}`);
    if (reference instanceof Error) throw reference;
    assert.equal(key.fingerprint, fingerprintOf(reference.getPublicSSH()));
  }),

  target('host keys', keyLines, (line) => {
    const key = hostKeyOf(line);
    if (hostKeysFault([key])) return;
    assert.match(`${key.type} ${key.publicKey}`, /^ssh-ed25519 [\w+/=]+$/);
    assert.equal(key.fingerprint, fingerprintOf(Buffer.from(key.publicKey, 'base64')));
  }),

  target(
    'iroh tickets',
    damagedText(['iroh://', ''].map((scheme) => `${scheme}endpoint${'a2'.repeat(40)}`)),
    (text) => {
      const ticket = ticketIn(text);
      if (!ticket) return;
      must(ticket.length <= 2048 && ticket === encodeURIComponent(ticket));
      assert.equal(ticketIn(`iroh://${ticket}`), ticket);
    },
  ),
];
