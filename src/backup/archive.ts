import { createHash } from 'node:crypto';
import { createReadStream, createWriteStream, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Readable, type Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { createGunzip, createGzip } from 'node:zlib';
import { Pack } from 'tar/pack';
import { Parser } from 'tar/parse';
import type { ReadEntry } from 'tar/read-entry';
import { codeOf, messageOf, TenderError } from '../host/errors.ts';
import { freeDisk } from '../host/files.ts';
import { formatSize, MiB } from '../kinds/quantity.ts';
import { DATA, filesIn, STATE } from './contents.ts';
import { badArchive, MANIFEST, type Manifest, MAX_MANIFEST_BYTES, quoted, readManifest } from './manifest.ts';

// A backup is a gzipped tar of plain files: the manifest, and then those that it lists.

/** What tar adds to a file, at most: a header, one more for a long name, and padding. */
const ENTRY_OVERHEAD = 4096;

/** Packs what a backup holds of `dir`, where nothing may change meanwhile. */
export async function writeArchive(
  dir: string,
  about: Omit<Manifest, 'files'>,
  output: Writable,
  signal: AbortSignal,
): Promise<Manifest> {
  const manifest: Manifest = { ...about, files: [] };
  for (const path of filesIn(dir, [...STATE, ...DATA])) {
    const sum = new Checksum();
    for await (const chunk of createReadStream(join(dir, path), { signal })) sum.add(chunk as Buffer);
    manifest.files.push({ path, ...sum.result() });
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
export async function readArchive(input: Readable, dir: string, signal: AbortSignal): Promise<Manifest> {
  let manifest: Manifest | undefined;
  const due = new Map<string, Manifest['files'][number]>();
  let allowance = MAX_MANIFEST_BYTES + MiB;

  async function take(entry: ReadEntry): Promise<void> {
    const { path, type, size } = entry;
    if (!manifest) {
      if (path !== MANIFEST || type !== 'File' || size > MAX_MANIFEST_BYTES)
        throw badArchive(`it does not begin with ${MANIFEST}, so Tender did not make it`);
      manifest = readManifest((await entry.concat()).toString());
      for (const file of manifest.files) due.set(file.path, file);
      const needed = manifest.files.reduce((sum, file) => sum + file.size + ENTRY_OVERHEAD, 0);
      expectRoom(dir, needed);
      return void (allowance += needed);
    }
    const listed = due.get(path);
    if (!listed || type !== 'File')
      throw badArchive(`it holds ${quoted(path)}, which is not a file that it lists`);
    if (size !== listed.size) throw badArchive(`${quoted(path)} is not of the size that it lists`);
    due.delete(path);
    const sum = new Checksum();
    mkdirSync(dirname(join(dir, path)), { recursive: true, mode: 0o700 });
    const file = createWriteStream(join(dir, path), { flags: 'wx', mode: 0o600, flush: true });
    await pipeline(Readable.from(entry), (chunks) => sum.through(chunks), file, { signal });
    if (sum.result().sha256 !== listed.sha256)
      throw badArchive(`${quoted(path)} does not match its checksum`);
  }

  async function* bounded(chunks: AsyncIterable<Buffer>) {
    for await (const chunk of chunks) {
      if ((allowance -= chunk.length) < 0) throw badArchive('it is larger than all that it lists');
      yield chunk;
    }
  }

  const gunzip = createGunzip();
  input.on('error', (error) => gunzip.destroy(error)).pipe(gunzip);
  signal.addEventListener('abort', () => gunzip.destroy(signal.reason as Error));
  try {
    await eachEntry(bounded(gunzip), take);
  } catch (error) {
    throw explain(error);
  } finally {
    input.destroy();
  }
  const [missing] = due.keys();
  if (!manifest) throw badArchive('it is empty');
  if (missing !== undefined) throw badArchive(`it ends before ${quoted(missing)}`);
  return manifest;
}

/** Has each entry taken, one after the other. The first failure, of the source, the parser or `take`, ends it. */
function eachEntry(tar: AsyncIterable<Buffer>, take: (entry: ReadEntry) => Promise<void>): Promise<void> {
  return new Promise<void>((resolve, reject) => {
    let taking = Promise.resolve();
    let failed = false;
    const fail = (error: unknown) => ((failed = true), reject(error));
    const parser = new Parser({ strict: true });
    const next = (entry: ReadEntry) => {
      taking = taking.then(() => (failed ? undefined : take(entry))).catch(fail);
    };
    parser.on('entry', next).on('ignoredEntry', next).on('error', fail);
    const source = Readable.from(tar).on('error', fail);
    const ended = new Promise((done) => source.on('end', done));
    parser.on('end', () => void ended.then(() => taking).then(resolve));
    source.pipe(parser as unknown as Writable);
  });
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

class Checksum {
  readonly #hash = createHash('sha256');
  #size = 0;

  add(chunk: Buffer): void {
    this.#hash.update(chunk);
    this.#size += chunk.length;
  }

  async *through(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    for await (const chunk of chunks) {
      this.add(chunk);
      yield chunk;
    }
  }

  result(): { size: number; sha256: string } {
    return { size: this.#size, sha256: this.#hash.digest('hex') };
  }
}
