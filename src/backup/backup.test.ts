import { createHash } from 'node:crypto';
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { PassThrough, Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { gunzipSync, gzipSync } from 'node:zlib';
import Libsql from 'libsql';
import { Header } from 'tar/header';
import { expect, test } from 'vitest';
import { scratch } from '../../test/support/scratch.ts';
import { start } from '../../test/support/tender.ts';
import { Home } from '../host/home.ts';
import { backUp } from './backup.ts';
import { copyState } from './cut.ts';
import { finishRestore } from './placing.ts';
import { restore } from './restore.ts';

const { signal } = new AbortController();
const STORE = { path: 'store.json', content: '{"version": 1}' };

function write(dir, files) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true, mode: 0o700 });
    writeFileSync(join(dir, path), content);
  }
  return new Home(dir);
}

function contentsOf(dir) {
  const paths = readdirSync(dir, { recursive: true }).filter((path) => statSync(join(dir, path)).isFile());
  return Object.fromEntries(paths.map((path) => [path, readFileSync(join(dir, path), 'utf8')]));
}

function tarOf(entries) {
  const blocks = entries.flatMap(({ content = '', ...fields }) => {
    const header = new Header({ type: 'File', mode: 0o600, size: content.length, ...fields });
    header.encode();
    return [header.block, Buffer.from(content), Buffer.alloc(-content.length & 511)];
  });
  return Buffer.concat([...blocks, Buffer.alloc(1024)]);
}

/** An archive whose manifest lists `listed`, and which holds `held`. */
function archiveOf(listed, held = listed, more = {}) {
  const files = listed.map(({ path, content = '', size = content.length }) => ({
    path,
    size,
    sha256: createHash('sha256').update(content).digest('hex'),
  }));
  const manifest = { version: 1, tender: '0.1.0', takenAt: '2030-01-01T00:00:00Z', files, ...more };
  return gzipSync(tarOf([{ path: 'tender-backup.json', content: JSON.stringify(manifest) }, ...held]));
}

const load = (home, archive, replace = false) => restore(home, Readable.from([archive]), { replace, signal });

async function save(home) {
  const output = new PassThrough();
  return (await Promise.all([buffer(output), backUp(home, () => output, { clusterData: true, signal })]))[0];
}

test('databases that another process writes in turn are copied as of one moment', async () => {
  const home = scratch();
  const names = ['store.db', 'vault/secrets.db', 'components/default/Pds-local/pds.db'];
  write(home, Object.fromEntries(names.map((name) => [name, ''])));
  const writer = start([
    process.execPath,
    '-e',
    `
    const all = process.argv.slice(1).map((file) => new (require('libsql'))(file, { timeout: 5000 }));
    for (const db of all) db.exec('PRAGMA journal_mode = WAL; CREATE TABLE t (n); INSERT INTO t VALUES (0)');
    console.log('writing');
    for (;;) for (const db of all) db.exec('UPDATE t SET n = n + 1');`,
    ...names.map((name) => join(home, name)),
  ]);
  await writer.said('writing');
  const seen = new Set();
  while (seen.size < 15) {
    const copy = scratch();
    await copyState(home, copy, signal);
    const [a, b, c] = names.map((name) => new Libsql(join(copy, name)).prepare('SELECT n FROM t').get().n);
    expect([a >= b, b >= c, a - c <= 1], `${a} ${b} ${c}`).toEqual([true, true, true]);
    seen.add(a);
  }
});

test('a backup holds state and data, and nothing that belongs to the host', async () => {
  const kept = {
    'store.json': STORE.content,
    'config.yaml': 'bidders: 2',
    [`components/default/Bidder-${'long.'.repeat(40)}x/cursors.json`]: '',
    [`images/${'a'.repeat(64)}.tar`]: 'x'.repeat(3_000_000),
    'clusters/one/ports.json': '{}',
    'clusters/one/snapshot.db': 'not yet loaded',
  };
  const left = {
    'daemon.log': '',
    'machines/a/process.json': '{}',
    'clusters/one/run/ca.key': '',
    'earlier.tar.gz': '',
  };
  const source = write(scratch(), { ...kept, ...left });
  const archive = await save(source);
  expect(contentsOf(source.dir)).toEqual({ ...kept, ...left });

  const home = new Home(join(scratch(), 'new/home'));
  await load(home, archive);
  expect(contentsOf(home.dir)).toEqual({ ...kept, lock: '', 'components/restored.json': expect.any(String) });
  const open = readdirSync(home.dir, { recursive: true }).filter(
    (path) => statSync(join(home.dir, path)).mode & 0o077,
  );
  expect(open.filter((path) => path !== 'lock')).toEqual([]);
});

const link = (type) => [
  [STORE, { path: 'vault/key' }],
  [STORE, { path: 'vault/key', type, linkpath: '../../outside' }],
];

test.each([
  ['empty', Buffer.alloc(0), 'it is cut short'],
  ['text', Buffer.from('hello, world'), 'not a gzipped tar'],
  ['gzipped text', gzipSync('words '.repeat(500)), 'it is damaged'],
  ["another program's", gzipSync(tarOf([STORE])), 'Tender did not make it'],
  [
    'a manifest that is not JSON',
    gzipSync(tarOf([{ path: 'tender-backup.json', content: '{' }])),
    'is damaged',
  ],
  ['no store', archiveOf([{ path: 'config.yaml' }]), 'holds no store'],
  [
    'a file too few',
    archiveOf([STORE, { path: 'vault/key' }], [STORE]),
    'ends before the end of "vault/key"',
  ],
  ['a file too many', archiveOf([STORE], [STORE, { path: '../outside' }]), 'not a file that it lists'],
  ['a file twice', archiveOf([STORE], [STORE, STORE]), 'not a file that it lists'],
  ['other content', archiveOf([STORE], [{ ...STORE, content: STORE.content.toUpperCase() }]), 'checksum'],
  ['another size', archiveOf([STORE], [{ ...STORE, content: '' }]), 'not of the size'],
  ['a file in a file', archiveOf([STORE, { path: 'vault/a' }, { path: 'vault/a/b' }]), 'inside another file'],
  ...[
    '../outside',
    '/outside',
    'vault/../../outside',
    'vault',
    'lock',
    'machines/a/process.json',
    'clusters/a/etcd.process',
    'store.db-wal',
  ].map((path) => [`the path ${path}`, archiveOf([STORE, { path }]), 'which no backup holds']),
  ...['SymbolicLink', 'Link'].map((type) => [
    `a ${type}`,
    archiveOf(...link(type)),
    'not a file that it lists',
  ]),
  [
    'a FIFO',
    archiveOf([STORE, { path: 'vault/key' }], [STORE, { path: 'vault/key', type: 'FIFO' }]),
    'not a file that',
  ],
  ['more than the disk holds', archiveOf([{ ...STORE, size: 2 ** 52 }], []), 'more than is free'],
  [
    'endless padding',
    Buffer.concat([archiveOf([STORE]), gzipSync(Buffer.alloc(20 << 20))]),
    'larger than all',
  ],
  [
    'a newer format',
    archiveOf([STORE], [], { version: 2, files: 'elsewhere' }),
    'newer Tender (its format is 2)',
  ],
  [
    'a newer file',
    archiveOf([{ ...STORE, content: '{"version": 2}' }]),
    'newer Tender (its store.json has format 2)',
  ],
])('an archive is refused, and nothing is made: %s', async (_, archive, words) => {
  const dir = scratch();
  await expect(load(new Home(join(dir, 'new/home')), archive)).rejects.toThrow(words);
  expect(readdirSync(dir)).toEqual([]);
});

/** Some bits change nothing: gzip's own notes, or which of two equal runs of bytes is repeated. */
function unpacksTo(tar, archive) {
  try {
    return gunzipSync(archive).equals(tar);
  } catch {
    return false;
  }
}

test('no truncation is taken for a whole archive, nor is one with a flipped bit', async () => {
  const files = { 'store.json': STORE.content, 'vault/key': 'k'.repeat(700) };
  const archive = await save(write(scratch(), files));
  const tar = gunzipSync(archive);
  const damaged = [];
  for (let at = 1; at < archive.length; at += 17) {
    damaged.push(archive.subarray(0, -at));
    const flipped = Buffer.from(archive).fill(archive[at] ^ 4, at, at + 1);
    if (!unpacksTo(tar, flipped)) damaged.push(flipped);
  }
  for (let at = 100; at < tar.length - 1500; at += 211) damaged.push(gzipSync(tar.subarray(0, at)));
  const dir = scratch();
  for (const each of damaged) {
    await expect(load(new Home(join(dir, 'home')), each)).rejects.toMatchObject({ reason: 'InvalidInput' });
    expect(readdirSync(dir)).toEqual([]);
  }
});

const OLD = {
  'store.db': 'old',
  'store.db-wal': 'old',
  'market.json': 'old',
  'machines/a/disk': 'guest',
  'clusters/one/etcd/x': 'newer',
};
const NEW = {
  'store.json': STORE.content,
  'clusters/one/snapshot.db': 'older',
  'clusters/two/snapshot.db': 'only',
};

function expectReplaced({ dir }) {
  const aside = readdirSync(dir).find((name) => name.startsWith('replaced.'));
  const { lock: _, 'components/restored.json': _note, ...found } = contentsOf(dir);
  expect(found).toEqual({
    ...Object.fromEntries(
      ['store.db', 'store.db-wal', 'market.json'].map((name) => [`${aside}/${name}`, 'old']),
    ),
    'store.json': STORE.content,
    'machines/a/disk': 'guest',
    'clusters/one/etcd/x': 'newer',
    'clusters/two/snapshot.db': 'only',
  });
}

test("a home that is not empty is left alone, unless told: then its state moves aside, and its guests and clusters' data stay", async () => {
  const home = write(scratch(), OLD);
  const archive = archiveOf(Object.entries(NEW).map(([path, content]) => ({ path, content })));
  await expect(load(home, archive)).rejects.toMatchObject({ reason: 'HomeNotEmpty' });
  await expect(load(home, archive.subarray(0, -9), true)).rejects.toThrow('cut short');
  expect(contentsOf(home.dir)).toEqual(OLD);
  await load(home, archive, true);
  expectReplaced(home);
});

test.each([1, 2, 3, 4, 5, 6])('a restore that was killed after %i renames is finished', (count) => {
  const home = write(scratch(), OLD);
  write(join(home.dir, 'restoring/unpacked'), NEW);
  mkdirSync(join(home.dir, 'restoring/replaced'));
  const renames = [
    ['restoring/unpacked', 'restoring/checked'],
    ...['market.json', 'store.db', 'store.db-wal'].map((name) => [name, `restoring/replaced/${name}`]),
    ['restoring/checked', 'restoring/placing'],
    ['restoring/placing/store.json', 'store.json'],
  ];
  for (const [from, to] of renames.slice(0, count)) renameSync(join(home.dir, from), join(home.dir, to));
  finishRestore(home);
  expect(existsSync(home.path('restoring'))).toBe(false);
  expectReplaced(home);
});

test('a restore that was killed before all was checked is dropped', () => {
  const home = write(scratch(), OLD);
  write(join(home.dir, 'restoring/unpacked'), NEW);
  finishRestore(home);
  expect(contentsOf(home.dir)).toEqual(OLD);
});
