// Snapshots of booted guests, in the cache. Each is a folder that appears whole and is never written again.
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, statSync, utimesSync } from 'node:fs';
import { open, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { HOUR } from '../../host/clock.ts';
import { codeOf } from '../../host/errors.ts';
import { writeDurably } from '../../host/files.ts';
import { shortHash } from '../../host/hash.ts';
import { cacheDir } from '../../host/install/ensure.ts';

const VERSION = 1;
const MANIFEST = 'template.json';
const DRAFT = '.draft-';

const making = new Map<string, Promise<void>>();

/**
 * The folder of the template for this image and `recipe`. If there is none, or its files have changed since it was
 * made, `make` is given an empty folder to fill. Callers in one process share that work.
 */
export async function ensureTemplate(
  digest: string,
  recipe: object,
  make: (draft: string) => Promise<void>,
): Promise<string> {
  const parent = join(cacheDir(), 'templates');
  const folder = join(parent, shortHash(JSON.stringify([VERSION, digest, recipe]), 32));
  // The failure may have been the other caller's alone.
  while (making.has(folder)) await making.get(folder)?.catch(() => {});
  if (!isWhole(folder)) {
    const work = build(parent, folder, digest, make).finally(() => making.delete(folder));
    making.set(folder, work);
    await work;
  }
  // Pruning goes by this.
  utimesSync(folder, new Date(), new Date());
  return folder;
}

export function discardTemplate(folder: string): Promise<void> {
  return rm(folder, { recursive: true, force: true });
}

async function build(parent: string, folder: string, digest: string, make: (draft: string) => Promise<void>) {
  mkdirSync(parent, { recursive: true });
  await Promise.all([folder, ...abandonedDrafts(parent)].map(discardTemplate));
  const draft = mkdtempSync(join(parent, DRAFT));
  try {
    await make(draft);
    for (const name of readdirSync(draft)) {
      const file = await open(join(draft, name));
      await file.sync().finally(() => file.close());
    }
    writeDurably(join(draft, MANIFEST), JSON.stringify({ version: VERSION, digest, files: stampsOf(draft) }));
    await rename(draft, folder).catch((error: unknown) => {
      // Another home's daemon came first.
      if (codeOf(error) !== 'ENOTEMPTY') throw error;
    });
  } finally {
    await discardTemplate(draft);
  }
}

function abandonedDrafts(parent: string): string[] {
  const isOld = (path: string) =>
    Date.now() - (statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0) > HOUR;
  return readdirSync(parent)
    .filter((name) => name.startsWith(DRAFT))
    .map((name) => join(parent, name))
    .filter(isOld);
}

function isWhole(folder: string): boolean {
  try {
    const { files } = JSON.parse(readFileSync(join(folder, MANIFEST), 'utf8')) as { files: unknown };
    return files === stampsOf(folder);
  } catch {
    return false;
  }
}

/** Hashing a guest's memory would take longer than booting it. */
function stampsOf(folder: string): string {
  const stamp = (name: string) => {
    const { size, mtimeMs } = statSync(join(folder, name));
    return `${name} ${size} ${mtimeMs}`;
  };
  return readdirSync(folder)
    .filter((name) => name !== MANIFEST)
    .toSorted()
    .map(stamp)
    .join(', ');
}
