import { createHash, randomUUID } from 'node:crypto';
import { createReadStream, createWriteStream } from 'node:fs';
import { mkdir, open, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { list } from 'tar';
import { codeOf, messageOf, TenderError } from './errors.ts';

const NEXT = 'Give an uncompressed archive, as made by: docker save -o image.tar IMAGE';
const GZIP = '1f8b';

export interface StagedArchive {
  sha256: string;
  /** Gives the copy its name. The daemon would remove it if no cluster named it yet. */
  publish(): Promise<void>;
  /** Does nothing once it is published. */
  discard(): Promise<void>;
}

/** Throws unless `file` is a whole tar with an OCI layout or docker's. */
export async function checkArchive(file: string): Promise<void> {
  const paths = new Set<string>();
  const refuse = (why: string) =>
    new TenderError('Invalid', `cannot preload ${file}: ${why}`, { next: NEXT });
  try {
    if ((await magicOf(file)) === GZIP) throw new Error('it is compressed');
    await list({ file, strict: true, onReadEntry: ({ path }) => paths.add(path.replace(/^\.\//, '')) });
  } catch (error) {
    const known = {
      ENOENT: 'there is no such file',
      EISDIR: 'it is a folder',
      TAR_ENTRY_INVALID: 'it is not a tar',
    };
    throw refuse(known[codeOf(error) as keyof typeof known] ?? messageOf(error));
  }
  const isOci = paths.has('oci-layout') && paths.has('index.json');
  if (!isOci && !paths.has('manifest.json')) throw refuse('it holds no OCI or docker image');
}

/** Copies an archive into `dir`. The digest is that of the copy, even if the original changes meanwhile. */
export async function stageArchive(file: string, dir: string): Promise<StagedArchive> {
  await mkdir(dir, { recursive: true, mode: 0o700 });
  const draft = join(dir, `${randomUUID()}.new`);
  const discard = () => rm(draft, { force: true });
  const hash = createHash('sha256');
  const source = createReadStream(file).on('data', (chunk) => hash.update(chunk));
  await pipeline(source, createWriteStream(draft, { mode: 0o600, flush: true })).catch(
    async (error: unknown) => {
      await discard();
      throw error;
    },
  );
  const sha256 = hash.digest('hex');
  return { sha256, publish: () => rename(draft, join(dir, `${sha256}.tar`)), discard };
}

async function magicOf(file: string): Promise<string> {
  const handle = await open(file);
  const { buffer } = await handle.read(Buffer.alloc(2), 0, 2, 0).finally(() => handle.close());
  return buffer.toString('hex');
}
