// Archives, and the files of a home and of its host.
import assert from 'node:assert/strict';
import { existsSync, mkdirSync, readdirSync, readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { deflateRawSync, gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { Header, type HeaderData } from 'tar';
import { readArchive } from '../../src/backup/archive.ts';
import { badArchive, MANIFEST, readManifest } from '../../src/backup/manifest.ts';
import { unpack } from '../../src/client/unpack.ts';
import { parseStanding } from '../../src/daemon/market-file.ts';
import { newerFileIn } from '../../src/host/formats.ts';
import { sha256 } from '../../src/host/hash.ts';
import { checkArchive } from '../../src/host/image-archive.ts';
import { unzip } from '../../src/host/install/zip.ts';
import { formatFstab, parseMountinfo } from '../../src/machines/common/mount-table.ts';
import { readBook } from '../../src/net/ingress/book.ts';
import { inFolder, must, orNothing, orRefused, refusedWith, target } from './harness.ts';
import { chunked, cuts, damagedBytes, damagedJson, damagedText, word } from './inputs.ts';

const CONTENT = 'the content of a file\n'.repeat(4);

export function tarOf(entries: (HeaderData & { content?: string })[]): Buffer {
  const blocks = entries.flatMap(({ content = '', ...fields }) => {
    const [block, data] = [Buffer.alloc(512), Buffer.from(content)];
    new Header({ type: 'File', mode: 0o755, size: data.length, ...fields }).encode(block);
    return [block, data, Buffer.alloc(-data.length & 511)];
  });
  return Buffer.concat([...blocks, Buffer.alloc(1024)]);
}

function zipOf(isDeflated: boolean): Buffer {
  const data = isDeflated ? deflateRawSync(CONTENT) : Buffer.from(CONTENT);
  const record = (magic: string, length: number, fields: Record<number, number>, name = '') => {
    const bytes = Buffer.alloc(length);
    bytes.write(magic, 'latin1');
    for (const [at, value] of Object.entries(fields)) bytes.writeUInt16LE(value, Number(at));
    return Buffer.concat([bytes, Buffer.from(name)]);
  };
  const local = record('PK\x03\x04', 30, { 26: 4 }, 'tool');
  const fields = { 10: isDeflated ? 8 : 0, 20: data.length, 24: CONTENT.length, 28: 4 };
  const end = record('PK\x05\x06', 22, { 10: 1, 16: local.length + data.length });
  return Buffer.concat([local, data, record('PK\x01\x02', 46, fields, 'tool'), end]);
}
const ZIPS = [zipOf(true), zipOf(false)];

const LISTING = {
  version: 1,
  tender: '0.1.0',
  takenAt: '2026-01-02T03:04:05Z',
  files: [{ path: 'a/b', size: CONTENT.length, sha256: sha256(CONTENT).toString('hex') }],
};
const backupOf = (listing: string) =>
  tarOf([
    { path: MANIFEST, content: listing },
    { path: 'a/b', content: CONTENT },
  ]);
const BACKUP = backupOf(JSON.stringify(LISTING));
const backups = fc.oneof(
  damagedBytes([gzipSync(BACKUP)]),
  damagedBytes([BACKUP]).map((tar) => gzipSync(tar)),
  damagedJson([LISTING]).map((listing) => gzipSync(backupOf(listing))),
);

const IMAGE = tarOf([
  { path: 'manifest.json', content: '[]' },
  { path: 'layer.tar', content: CONTENT },
]);

/** Four entries climb no more than eight folders in all, so even a broken guard writes only in the scratch folder. */
const NEST = Array.from({ length: 8 }, () => 'in');
const relative = fc
  .array(fc.constantFrom('a', 'b', '..', '.'), { minLength: 1, maxLength: 2 })
  .map((parts) => parts.join('/'));
const entry = fc
  .tuple(relative, fc.constantFrom('File', 'Directory', 'SymbolicLink', 'Link'), relative)
  .map(([path, type, to]): HeaderData => ({ path, type, linkpath: type.endsWith('Link') ? to : undefined }));

function sqliteOf(version: number, logged: number): [database: Buffer, log: Buffer] {
  const [database, log] = [Buffer.alloc(100), Buffer.alloc(32 + 24 + 512)];
  database.write('SQLite format 3\0');
  database.writeUInt32BE(version, 60);
  log.writeUInt32BE(512, 8);
  log.writeUInt32BE(1, 32);
  log.writeUInt32BE(logged, 32 + 24 + 60);
  return [database, log];
}

const fileWith = <T>(content: string | Buffer, read: (file: string, folder: string) => T) =>
  inFolder((folder) => {
    writeFileSync(join(folder, 'given'), content);
    return read(join(folder, 'given'), folder);
  });

export const files = [
  target(
    'zip archives',
    damagedBytes(ZIPS),
    (zip) =>
      fileWith(zip, async (file, folder) => {
        await unzip(file, ['tool'], folder).catch(refusedWith(['InstallFailed']));
        must(readdirSync(folder).every((name) => name === 'given' || name === 'tool'));
        if (ZIPS.includes(zip)) assert.equal(readFileSync(join(folder, 'tool'), 'utf8'), CONTENT);
      }),
    3,
  ),

  target(
    'backups',
    fc.tuple(backups, cuts),
    ([archive, at]) =>
      inFolder(async (folder) => {
        const expect = (paths: string[]) => {
          if (paths.join() !== 'a/b') throw badArchive('it has other files');
        };
        const input = Readable.from(chunked(archive, at));
        const manifest = await readArchive(input, folder, expect, new AbortController().signal).catch(
          refusedWith(['InvalidInput', 'NewerFormat', 'NoRoom']),
        );
        if (manifest || archive.equals(gzipSync(BACKUP)))
          assert.equal(manifest && readFileSync(join(folder, 'a/b'), 'utf8'), CONTENT);
      }),
    4,
  ),

  target('backup manifests', damagedJson([LISTING]), (text) => {
    const manifest = orRefused(['InvalidInput', 'NewerFormat'], () => readManifest(text));
    if (manifest)
      assert.deepEqual(JSON.stringify(readManifest(JSON.stringify(manifest))), JSON.stringify(manifest));
  }),

  target(
    'image archives',
    damagedBytes([IMAGE]),
    (tar) =>
      fileWith(tar, async (file) => {
        const isTaken = await checkArchive(file).then(() => true, refusedWith(['Invalid']));
        if (isTaken || tar === IMAGE) must(isTaken && tar.includes('manifest.json'));
      }),
    3,
  ),

  target(
    'archives from a guest',
    fc.tuple(fc.array(entry, { minLength: 1, maxLength: 4 }), cuts, fc.option(fc.nat(3000), { freq: 2 })),
    ([entries, at, length]) =>
      inFolder(async (folder) => {
        const dir = join(realpathSync(folder), ...NEST);
        mkdirSync(dir, { recursive: true });
        await unpack(Readable.from(chunked(tarOf(entries).subarray(0, length ?? undefined), at)), dir);
        for (const depth of NEST.keys())
          assert.deepEqual(readdirSync(join(folder, ...NEST.slice(0, depth))), ['in']);
        for (const path of ['a', 'b', 'a/a', 'a/b', 'b/a', 'b/b'].map((name) => join(dir, name)))
          if (existsSync(path)) must((orNothing(() => realpathSync.native(path)) ?? dir).startsWith(dir));
      }),
    6,
  ),

  target(
    'SQLite headers',
    fc.tuple(fc.nat(3), fc.nat(3)).chain((versions) => {
      const [database, log] = sqliteOf(...versions);
      return fc.tuple(fc.constant(versions), damagedBytes([database]), damagedBytes([log]));
    }),
    ([versions, ...damaged]) =>
      inFolder((folder) => {
        const formatOf = ([database, log]: [Buffer, Buffer]) => {
          writeFileSync(join(folder, 'store.db'), database);
          writeFileSync(join(folder, 'store.db-wal'), log);
          return newerFileIn(folder)?.format ?? 2;
        };
        assert.equal(formatOf(sqliteOf(...versions)), Math.max(2, ...versions));
        must(Number.isInteger(formatOf(damaged)));
      }),
    3,
  ),

  target(
    'mount tables',
    fc.tuple(word, damagedText(['36 35 98:0 /a /b\\040c rw shared:1 - ext4 /dev/a rw,x\n'])),
    ([name, text]) => {
      // The kernel escapes a path as an fstab does.
      const [, point] = formatFstab([{ source: 's', target: name, type: 't', options: 'o' }], '/').split(' ');
      const expected = { root: '/', point: `/${name}`, type: 'ext4', options: ['rw', 'x'] };
      assert.deepEqual(parseMountinfo(`36 35 98:0 / ${point} rw shared:1 - ext4 /dev/a rw,x\n`), [expected]);
      assert.equal(parseMountinfo(text).length, text.trim().split('\n').length);
    },
  ),

  target(
    'the book of an ingress',
    damagedJson([{ version: 1, entries: [{ did: 'did:plc:a', slot: 'b', port: 20_000, seenAt: 1 }] }]),
    (text) =>
      fileWith(text, (file) => {
        const book = orRefused(['DamagedRegistrations', 'NewerFormat'], () => readBook(file));
        if (book) assert.equal(book.length, JSON.parse(text).entries.length);
      }),
    2,
  ),

  target('the market file', damagedJson([{ version: 1, profiles: ['local'] }]), (text) => {
    const standing = orRefused(['Damaged', 'NewerFormat'], () => parseStanding(text, 'f'));
    if (standing) assert.deepEqual(standing.profiles, JSON.parse(text).profiles);
  }),
];
