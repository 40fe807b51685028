// Inputs on which a parser once failed.
import { once } from 'node:events';
import { readdirSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import * as CID from '@atcute/cid';
import { describe, expect, it, onTestFinished } from 'vitest';
import { signCommit, verifyCommit, writeCar } from '../src/atproto/commit.ts';
import type { Directory } from '../src/atproto/directory.ts';
import { generateSecret, importKey } from '../src/atproto/keys.ts';
import { admit } from '../src/atproto/plc/rules.ts';
import { recordCid } from '../src/atproto/records.ts';
import { variable } from '../src/cli/parse.ts';
import { unpack } from '../src/client/unpack.ts';
import { parseQuantity } from '../src/clusters/scaler/amounts.ts';
import { Home } from '../src/host/home.ts';
import { unzip } from '../src/host/install/zip.ts';
import { sized } from '../src/host/ssh-wire.ts';
import * as z from '../src/host/zod.ts';
import { readSettings } from '../src/kinds/config-file.ts';
import { readLoginKey } from '../src/kinds/login-key.ts';
import { ManifestError } from '../src/kinds/manifest-fault.ts';
import { API_VERSION } from '../src/kinds/names.ts';
import { Kind } from '../src/machines/mux/frames.ts';
import { MuxStream } from '../src/machines/mux/stream.ts';
import { parseDialTarget } from '../src/machines/node-protocol.ts';
import { Qmp } from '../src/machines/qemu/qmp.ts';
import { planSetup } from '../src/machines/user-data.ts';
import { parseManifests } from '../src/manifests/read.ts';
import { attest, signersOf } from '../src/market/attestation.ts';
import { matchesCid } from '../src/market/record-hash.ts';
import { matcher } from '../src/store/selector.ts';
import { tarOf } from './fuzz/files.ts';
import { scratch } from './support/scratch.ts';

it.each(['1.51.5', '.', `1e${'9'.repeat(30)}`])('%s is no Kubernetes quantity', (text) => {
  expect(parseQuantity(text)).toBeUndefined();
});

it('a node is not dialled at a port that cannot be', () => {
  expect(parseDialTarget('tcp 10.244.1.7:88080')).toBeUndefined();
});

it.each(['__proto__', 'constructor'])('%s is not a variable that is set', (name) => {
  expect(() => variable(name)).toThrow('Give NAME=VALUE');
});

it.each([
  ['ssh-ed25519', [sized(Buffer.alloc(32, 7)), Buffer.from('more')]],
  ['ecdsa-sha2-nistp256', [sized('nistp384'), sized(Buffer.alloc(65, 4))]],
])('an %s key that no login could match is refused', (type, fields) => {
  const blob = Buffer.concat([sized(type), ...fields]);
  expect(() => readLoginKey(`${type} ${blob.toString('base64')}`)).toThrow('this key is damaged');
});

it.each([
  'kind: {toString: 1}',
  '{kind: a, apiVersion: {toString: 1}}',
  `{kind: Infra, apiVersion: ${API_VERSION}, metadata: {name: a}, spec: {contracts: [{name: a, state: {toString: 1}}]}}`,
])('a mapping where a manifest wants a word is a fault with a place: %s', (text) => {
  const read = () => parseManifests([{ name: 'f', text }], { workspace: 'default', pinned: false });
  expect(read).toThrow(ManifestError);
});

// In quadratic time this would take minutes.
it('a label selector is read in one pass', () => {
  expect(() => matcher({ labels: ','.repeat(500_000) })).toThrow('is not a label selector');
});

it('a zip archive whose directory lies past its end is damaged', async () => {
  const file = join(scratch(), 'a.zip');
  writeFileSync(file, Buffer.from('504b0506000000000100010000000000000000010000', 'hex'));
  await expect(unzip(file, ['tool'], scratch())).rejects.toMatchObject({ reason: 'InstallFailed' });
});

it.each(['{"retu', 'null'])('a line %s from QEMU is named as its fault', async (line) => {
  const path = join(scratch(), 'qmp');
  const server = createServer((socket) => socket.once('data', () => socket.end(`${line}\n`)));
  onTestFinished(() => void server.close());
  await once(server.listen(path), 'listening');
  await expect(Qmp.session(path, async () => {})).rejects.toThrow('QEMU sent something that is not QMP');
});

it('a hard link to a folder above it is left out of a copy, and one to a file is kept', async () => {
  const dir = scratch();
  const archive = tarOf([
    { path: 'a', type: 'Directory' },
    { path: 'a/b', type: 'Link', linkpath: 'a' },
    { path: 'file', content: 'x' },
    { path: 'a/c', type: 'Link', linkpath: './file' },
  ]);
  expect(await unpack(Readable.from([archive]), dir)).toEqual(['a/b: it links to a, which is not a file']);
  expect(readdirSync(join(dir, 'a'))).toEqual(['c']);
  expect(statSync(join(dir, 'a/c')).ino).toBe(statSync(join(dir, 'file')).ino);
});

describe('a field named "constructor"', async () => {
  const key = await importKey(generateSecret('prime256v1'));
  const did = `did:plc:${'a'.repeat(24)}`;

  it('hides no other field from a hash or a signature', async () => {
    const cid = recordCid({ a: { $bytes: 'AQID' } });
    const value = { a: { $bytes: 'AQID', constructor: [], added: 'later' } };
    expect(matchesCid({ uri: `at://${did}/a.b.c/d`, cid, value })).toBe(false);
    await expect(attest(value, did, key)).rejects.toMatchObject({ reason: 'InvalidRecord' });
  });

  it('makes a PLC operation a bad request', async () => {
    const fields = { rotationKeys: [key.did], alsoKnownAs: [], services: {}, prev: null, sig: '' };
    const verificationMethods = { constructor: key.did };
    const admitted = admit(did, { type: 'plc_operation', verificationMethods, ...fields }, [], 0);
    await expect(admitted).rejects.toMatchObject({ status: 400 });
  });

  it('makes a commit invalid', async () => {
    const head = await signCommit({ did, rev: '3kaaaaaaaaaa2', data: recordCid({}) }, key);
    // A map of seven fields in place of six. The last is "constructor": 0.
    const bytes = Buffer.from([0xa7, ...head.bytes.subarray(1), 0x6b, ...Buffer.from('constructor'), 0]);
    const car = await writeCar({ cid: CID.toString(CID.createSync(CID.CODEC_DCBOR, bytes)), bytes }, []);
    const directory = { signingKey: async () => key.did } as unknown as Directory;
    await expect(verifyCommit(directory, did, car)).rejects.toMatchObject({ reason: 'InvalidCommit' });
  });
});

it('signatures with a length that is no number have no signer', async () => {
  const lookalike = { length: { toString: [] } };
  for (const signatures of [lookalike, [{ $type: lookalike }]])
    expect(await signersOf({ signatures }, 'did:web:a.test')).toEqual([]);
});

it('user data with a fault in each character of a long line is refused', () => {
  const { warnings } = planSetup({ hostname: 'guest', userData: `#cloud-config\n${']'.repeat(100_000)}` });
  expect(warnings).toEqual([expect.stringContaining('not valid YAML (line 2)')]);
});

it('a config file with a fault in each character of a long line is refused', () => {
  const home = new Home(scratch());
  writeFileSync(home.path('config.yaml'), `cpus: 1\n${']'.repeat(100_000)}`);
  expect(() => readSettings(home, {})).toThrow(/cannot be read: .{1,100} at line 2, column 1$/);
});

it('a length that is no number fails a schema with bounds, and does not throw', () => {
  const bounded = [z.string().max(1), z.url().max(1), z.base64().min(1), z.array(z.int()).length(1)];
  for (const schema of bounded)
    expect(schema.safeParse({ length: { toString: 1 } }).error?.issues).toMatchObject([
      { code: 'invalid_type' },
    ]);
});

it('a frame of credit that is too short is named', () => {
  const frame = { kind: Kind.credit, id: 1, payload: Buffer.alloc(3) };
  expect(() => new MuxStream(() => {}).receive(frame)).toThrow('has no amount');
});
