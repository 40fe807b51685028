// Snapshots of booted guests, in the cache. Each is a folder that appears whole and is never written again.
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, statSync, utimesSync } from 'node:fs';
import { open, rename, rm } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { HOUR } from '../../host/clock.ts';
import { codeOf } from '../../host/errors.ts';
import { freeDisk, writeDurably } from '../../host/files.ts';
import { shortHash } from '../../host/hash.ts';
import { cacheDir } from '../../host/install/ensure.ts';
import { MiB } from '../../kinds/quantity.ts';
import { diskFull } from '../images/transcript.ts';
import { modifiedAt, namesIn } from '../images/usage.ts';

/** Renters choose the sizes, so there is a bound. Running clones keep the files of one that goes. */
export const MOST_TEMPLATES = 8;
export const TEMPLATE_MANIFEST = 'template.json';

const VERSION = 1;
const DRAFT = '.draft-';

/** No boot fits in less. A monitor that runs out of disk dies without a word. */
const LEAST_FREE = 128 * MiB;

const making = new Map<string, Promise<void>>();
/** Those whose last clone did not start. */
const suspects = new Set<string>();

/** The last used first, and the drafts that a killed process has left. */
export function listTemplates(): { templates: string[]; abandoned: string[] } {
  const folders = namesIn(parentFolder()).map((name) => join(parentFolder(), name));
  const isDraft = (path: string) => basename(path).startsWith(DRAFT);
  return {
    templates: folders.filter((path) => !isDraft(path)).toSorted((a, b) => modifiedAt(b) - modifiedAt(a)),
    abandoned: folders.filter((path) => isDraft(path) && Date.now() - modifiedAt(path) > HOUR),
  };
}

/**
 * The folder of the template for this image and `recipe`. If there is none, or its files have changed since it was
 * made, `make` is given an empty folder to fill. Callers in one process share that work.
 */
export async function ensureTemplate(
  digest: string,
  recipe: object,
  make: (draft: string) => Promise<void>,
): Promise<string> {
  const folder = join(parentFolder(), shortHash(JSON.stringify([VERSION, digest, recipe]), 32));
  // The failure may have been the other caller's alone.
  while (making.has(folder)) await making.get(folder)?.catch(() => {});
  if (!isWhole(folder)) {
    const work = build(folder, digest, make).finally(() => making.delete(folder));
    making.set(folder, work);
    await work;
  }
  utimesSync(folder, new Date(), new Date());
  return folder;
}

/** One clone that does not start may be the host's fault. After two in a row the template goes. */
export async function noteFailure(folder: string): Promise<void> {
  if (suspects.delete(folder)) await discard(folder);
  else suspects.add(folder);
}

export function noteSuccess(folder: string): void {
  suspects.delete(folder);
}

async function build(folder: string, digest: string, make: (draft: string) => Promise<void>): Promise<void> {
  mkdirSync(parentFolder(), { recursive: true });
  const { templates, abandoned } = listTemplates();
  const surplus = templates.filter((other) => other !== folder).slice(MOST_TEMPLATES - 1);
  await Promise.all([folder, ...surplus, ...abandoned].map(discard));
  checkRoom();
  const draft = mkdtempSync(join(parentFolder(), DRAFT));
  try {
    await make(draft);
    for (const name of readdirSync(draft)) {
      const file = await open(join(draft, name));
      await file.sync().finally(() => file.close());
    }
    const manifest = { version: VERSION, digest, files: stampsOf(draft) };
    writeDurably(join(draft, TEMPLATE_MANIFEST), JSON.stringify(manifest));
    await rename(draft, folder).catch((error: unknown) => {
      // Another home's daemon came first.
      if (codeOf(error) !== 'ENOTEMPTY') throw error;
    });
  } catch (error) {
    checkRoom();
    throw error;
  } finally {
    await discard(draft);
  }
}

function checkRoom(): void {
  if (freeDisk(parentFolder()) < LEAST_FREE) throw diskFull('cannot keep a booted VM to clone from');
}

function parentFolder(): string {
  return join(cacheDir(), 'templates');
}

function discard(folder: string): Promise<void> {
  return rm(folder, { recursive: true, force: true });
}

function isWhole(folder: string): boolean {
  try {
    const { files } = JSON.parse(readFileSync(join(folder, TEMPLATE_MANIFEST), 'utf8')) as { files: unknown };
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
    .filter((name) => name !== TEMPLATE_MANIFEST)
    .toSorted()
    .map(stamp)
    .join(', ');
}
