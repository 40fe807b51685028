import { copyFileSync, linkSync, mkdtempSync, readdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { HOUR } from '../host/clock.ts';
import { codeOf } from '../host/errors.ts';
import type { Home } from '../host/home.ts';
import { DRAFT_PREFIX } from '../kinds/names.ts';

const ABANDONED_AFTER = 24 * HOUR;

/** An empty folder. It is in the home, since what is copied there is as secret as that. */
export function newDraft({ dir }: Home): string {
  // A command that was killed leaves its draft. Age tells, where a pid could be another container's.
  for (const name of readdirSync(dir).filter((each) => each.startsWith(DRAFT_PREFIX))) {
    const { mtimeMs = Infinity } = statSync(join(dir, name), { throwIfNoEntry: false }) ?? {};
    if (Date.now() - mtimeMs > ABANDONED_AFTER) rmSync(join(dir, name), { recursive: true, force: true });
  }
  return mkdtempSync(join(dir, DRAFT_PREFIX));
}

/** For a file that never changes, but may go meanwhile. False if it has. */
export function linkOrCopy(from: string, to: string, path: string): boolean {
  try {
    linkSync(join(from, path), join(to, path));
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return false;
    copyFileSync(join(from, path), join(to, path));
  }
  return true;
}
