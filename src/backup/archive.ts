import { createHash } from 'node:crypto';
import {
  closeSync,
  createReadStream,
  fsyncSync,
  mkdirSync,
  openSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { Readable, type Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { createGunzip, createGzip } from 'node:zlib';
import { Pack } from 'tar/pack';
import { Parser } from 'tar/parse';
import type { ReadEntry } from 'tar/read-entry';
import { timestamp } from '../host/clock.ts';
import { codeOf, messageOf, TenderError } from '../host/errors.ts';
import { freeDisk } from '../host/files.ts';
import { packageVersion } from '../host/package.ts';
import { formatSize, MiB } from '../kinds/quantity.ts';
import {
  badArchive,
  FORMAT,
  MANIFEST,
  type Manifest,
  MAX_MANIFEST_BYTES,
  quoted,
  readManifest,
} from './manifest.ts';

// A backup is a gzipped tar of plain files: the manifest, and then those that it lists.

/** What tar adds to a file, at most: a header, one more for a long name, and padding. */
const ENTRY_OVERHEAD = 4096;
const NOT_OURS = `it does not begin with ${MANIFEST}, so Tender did not make it`;

/** Throws unless these are the files of the sort of backup that is wanted. No path that it passes may lead out of a folder. */
type Expect = (paths: string[]) => void;

/** Packs these files of `dir`, where nothing may change meanwhile. */
export async function writeArchive(
  dir: string,
  paths: string[],
  takenAt: number,
  output: Writable,
  signal: AbortSignal,
): Promise<Manifest> {
  const manifest: Manifest = {
    version: FORMAT,
    tender: packageVersion(),
    takenAt: timestamp(takenAt),
    files: [],
  };
  for (const path of paths) {
    const hash = createHash('sha256');
    for await (const chunk of createReadStream(join(dir, path), { signal })) hash.update(chunk as Buffer);
    manifest.files.push({ path, size: statSync(join(dir, path)).size, sha256: hash.digest('hex') });
  }
  writeFileSync(join(dir, MANIFEST), `${JSON.stringify(manifest, undefined, 2)}\n`, { mode: 0o600 });
  const pack = new Pack({ cwd: dir, portable: true, strict: true, jobs: 1 });
  for (const path of [MANIFEST, ...manifest.files.map((file) => file.path)]) pack.add(path);
  await pipeline(Readable.from(pack.end()), createGzip({ level: 3 }), output, { signal });
  return manifest;
}

/**
 * Unpacks a backup into the empty folder `dir`, and throws unless it is whole and holds just what it lists.
 * tar only parses: every file is made here, at a path that has been checked, so no entry can be a link or lead out.
 */
export async function readArchive(
  input: Readable,
  dir: string,
  expect: Expect,
  signal: AbortSignal,
): Promise<Manifest> {
  const unpacker = new Unpacker(dir, expect);
  try {
    await pipeline(
      input,
      createGunzip(),
      async (tar: AsyncIterable<Buffer>) => {
        for await (const chunk of tar) unpacker.write(chunk);
      },
      { signal },
    );
    return unpacker.end();
  } catch (error) {
    throw explain(unpacker.failure ?? error);
  } finally {
    unpacker.close();
  }
}

/** It does all its work within `write`, so nothing is still being made when a failure is cleared up. */
class Unpacker {
  /** What `write` threw, which a pipeline may report as a mere abort. */
  failure: unknown;
  readonly #dir: string;
  readonly #expect: Expect;
  readonly #parser = new Parser({ strict: true });
  readonly #due = new Map<string, Manifest['files'][number]>();
  #manifest: Manifest | undefined;
  #allowance = MAX_MANIFEST_BYTES + MiB;
  #isOver = false;
  #file: number | undefined;

  constructor(dir: string, expect: Expect) {
    this.#expect = expect;
    this.#dir = dir;
    const take = (entry: ReadEntry) => (this.#manifest ? this.#takeFile(entry) : this.#takeManifest(entry));
    this.#parser.on('entry', take).on('ignoredEntry', take);
    this.#parser.on('eof', () => (this.#isOver = true));
    this.#parser.on('error', (error) => {
      throw error;
    });
  }

  write(chunk: Buffer): void {
    try {
      if ((this.#allowance -= chunk.length) < 0) throw badArchive('it is larger than all that it lists');
      if (!this.#isOver) this.#parser.write(chunk);
    } catch (error) {
      throw (this.failure = error);
    }
  }

  end(): Manifest {
    const [missing] = this.#due.keys();
    if (!this.#manifest) throw badArchive(NOT_OURS);
    if (missing !== undefined) throw badArchive(`it ends before the end of ${quoted(missing)}`);
    return this.#manifest;
  }

  close(): void {
    if (this.#file !== undefined) closeSync(this.#file);
    this.#file = undefined;
  }

  #takeManifest(entry: ReadEntry): void {
    if (entry.path !== MANIFEST || entry.type !== 'File' || entry.size > MAX_MANIFEST_BYTES)
      throw badArchive(NOT_OURS);
    const chunks: Buffer[] = [];
    entry.on('data', (chunk) => chunks.push(chunk));
    entry.on('end', () => {
      const manifest = readManifest(Buffer.concat(chunks).toString());
      const { files } = manifest;
      this.#expect(files.map(({ path }) => path));
      this.#manifest = manifest;
      for (const file of files) this.#due.set(file.path, file);
      const needed = files.reduce((sum, { size }) => sum + size + ENTRY_OVERHEAD, 0);
      expectRoom(this.#dir, needed);
      this.#allowance += needed;
    });
  }

  #takeFile(entry: ReadEntry): void {
    const { path, type, size } = entry;
    const listed = this.#due.get(path);
    if (!listed || type !== 'File')
      throw badArchive(`it holds ${quoted(path)}, which is not a file that it lists`);
    if (size !== listed.size) throw badArchive(`${quoted(path)} is not of the size that it lists`);
    mkdirSync(dirname(join(this.#dir, path)), { recursive: true, mode: 0o700 });
    const file = (this.#file = openSync(join(this.#dir, path), 'wx', 0o600));
    const hash = createHash('sha256');
    entry.on('data', (chunk) => {
      hash.update(chunk);
      writeFileSync(file, chunk);
    });
    entry.on('end', () => {
      if (hash.digest('hex') !== listed.sha256)
        throw badArchive(`${quoted(path)} does not match its checksum`);
      fsyncSync(file);
      this.close();
      this.#due.delete(path);
    });
  }
}

function explain(error: unknown): unknown {
  const code = codeOf(error) ?? '';
  if (code === 'Z_BUF_ERROR') return badArchive('it is cut short');
  if (messageOf(error) === 'incorrect header check') return badArchive('it is not a gzipped tar');
  if (code.startsWith('Z_') || code.startsWith('TAR_'))
    return badArchive(`it is damaged (${messageOf(error)})`);
  return /^(EEXIST|ENOTDIR)$/.test(code) ? badArchive('it lists a file inside another file') : error;
}

function expectRoom(dir: string, bytes: number): void {
  if (bytes <= freeDisk(dir)) return;
  const size = formatSize(Math.ceil(bytes / MiB) * MiB);
  throw new TenderError('NoRoom', `the backup needs ${size}, which is more than is free on that disk`, {
    next: 'Nothing was changed. Free some space, or point TENDER_HOME at another disk.',
  });
}
