// images/NAME/ holds RECIPE.json, a manifest; DIGEST/, the files, whose mtime is their last use; and a build's draft.
import { createHash } from 'node:crypto';
import {
  createReadStream,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { open, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { timestamp } from '../../host/clock.ts';
import { codeOf, messageOf } from '../../host/errors.ts';
import { sha256 } from '../../host/hash.ts';
import { cacheDir } from '../../host/install/ensure.ts';
import * as z from '../../host/zod.ts';
import { MiB } from '../../kinds/quantity.ts';
import type { ImageName } from './names.ts';
import { recipeHash } from './recipes.ts';

export interface Image {
  name: ImageName;
  /** The SHA-256, in hex, of its files' hashes. */
  digest: string;
  /** An uncompressed vmlinux. */
  kernel: string;
  /** An uncompressed cpio archive of /bin/busybox and /modules/*.ko, in the order to load them. It has no /init. */
  initrd: string;
  /** A raw ext4 filesystem. Never write it. */
  disk: string;
}

const FILES = ['kernel', 'initrd', 'disk'] as const;
const STAMP = 'verified';

const hash = z.string().regex(/^[\da-f]{64}$/);
const manifestSchema = z.object({
  version: z.literal(1),
  builtAt: z.iso.datetime(),
  sha256: z.object({ kernel: hash, initrd: hash, disk: hash }),
});

export type Manifest = z.infer<typeof manifestSchema>;

/** Stamps by folder, for a cache that this process cannot write. */
const verified = new Map<string, string>();

export const folderOf = (name: ImageName): string => join(cacheDir(), 'images', name);
export const draftOf = (name: ImageName): string => join(folderOf(name), '.draft');
export const manifestOf = (name: ImageName): string => join(folderOf(name), `${recipeHash(name)}.json`);

/** The manifest of today's recipe. */
export function readManifest(name: ImageName): Manifest | 'Absent' | 'Unreadable' {
  try {
    return manifestSchema.parse(JSON.parse(readFileSync(manifestOf(name), 'utf8')));
  } catch (error) {
    return /^(ENOENT|ENOTDIR)$/.test(codeOf(error) ?? '') ? 'Absent' : 'Unreadable';
  }
}

export function imageOf(name: ImageName, { sha256: hashes }: Manifest): Image {
  const digest = sha256(FILES.map((file) => `${hashes[file]}  ${file}\n`).join('')).toString('hex');
  const path = (file: string) => join(folderOf(name), digest, file);
  return { name, digest, kernel: path('kernel'), initrd: path('initrd'), disk: path('disk') };
}

const filesOf = ({ name, digest }: Image): string => join(folderOf(name), digest);

/** Whether its files are, to all appearances, as they were when they were last hashed. */
export function isUntouched(image: Image): boolean {
  try {
    const stamp = stampOf(image);
    return (
      stamp === verified.get(filesOf(image)) || stamp === readFileSync(join(filesOf(image), STAMP), 'utf8')
    );
  } catch {
    return false;
  }
}

/** Hashes its files, and says what is wrong with them, if anything. */
export async function damageOf(
  name: ImageName,
  manifest: Manifest,
  signal: AbortSignal,
): Promise<string | undefined> {
  const image = imageOf(name, manifest);
  const stamp = stampOf(image);
  for (const file of FILES) {
    try {
      if ((await hashFile(image[file], signal)) !== manifest.sha256[file])
        return `its ${file} does not match its hash`;
    } catch (error) {
      signal.throwIfAborted();
      if (codeOf(error) === 'ENOENT') return `its ${file} is missing`;
      // Being short of descriptors or memory says nothing about the file.
      if (!/^(EIO|EISDIR|ENOTDIR|EACCES)$/.test(codeOf(error) ?? '')) throw error;
      return `its ${file} cannot be read: ${messageOf(error)}`;
    }
  }
  noteVerified(image, stamp);
  return undefined;
}

/** Takes a damaged image out of use, for every process. Guests that have its files open keep them. */
export async function discard(image: Image): Promise<void> {
  verified.delete(filesOf(image));
  await rm(filesOf(image), { recursive: true, force: true });
}

/** Moves a draft's finished files into the cache. They count once the manifest is there, which comes last. */
export async function publish(name: ImageName, out: string, signal: AbortSignal): Promise<Image> {
  const finish = async (file: (typeof FILES)[number]) => {
    const handle = await open(join(out, file), 'r');
    await handle.sync().finally(() => handle.close());
    return hashFile(join(out, file), signal);
  };
  const hashes = {
    kernel: await finish('kernel'),
    initrd: await finish('initrd'),
    disk: await finish('disk'),
  };
  const manifest: Manifest = { version: 1, builtAt: timestamp(Date.now()), sha256: hashes };
  const draft = join(draftOf(name), 'manifest.json');
  writeFileSync(draft, JSON.stringify(manifest, undefined, 2), { flush: true });
  const image = imageOf(name, manifest);
  await discard(image);
  await rename(out, filesOf(image));
  noteVerified(image, stampOf(image));
  if (readManifest(name) === 'Unreadable') rmSync(manifestOf(name), { recursive: true });
  renameSync(draft, manifestOf(name));
  return image;
}

export function noteUse(image: Image): Image {
  try {
    utimesSync(filesOf(image), new Date(), new Date());
  } catch {
    // Another user's cache is theirs to prune.
  }
  return image;
}

function noteVerified(image: Image, stamp: string): void {
  verified.set(filesOf(image), stamp);
  try {
    writeFileSync(join(filesOf(image), STAMP), stamp);
  } catch {
    // On a full or read-only disk, each process hashes once for itself.
  }
}

function stampOf(image: Image): string {
  const lines = FILES.map((file) => {
    try {
      const { size, mtimeNs, ctimeNs, ino } = statSync(image[file], { bigint: true });
      return `${file} ${size} ${mtimeNs} ${ctimeNs} ${ino}`;
    } catch {
      return `${file} missing`;
    }
  });
  return ['version 1', ...lines, ''].join('\n');
}

async function hashFile(file: string, signal: AbortSignal): Promise<string> {
  const sum = createHash('sha256');
  for await (const chunk of createReadStream(file, { signal, highWaterMark: MiB }))
    sum.update(chunk as Buffer);
  return sum.digest('hex');
}
