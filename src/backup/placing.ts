import { existsSync, mkdirSync, readdirSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { syncFolder } from '../host/files.ts';
import type { Home } from '../host/home.ts';
import { DATA, STATE } from './contents.ts';

// A home may be a mount point, so a restore cannot be one rename. Its files wait in a folder whose name says how far
// it has come, and whoever takes the lock next finishes the job or, if they were not yet checked, drops it.

/** In `components/`: says when the home was last restored. */
export const RESTORED = 'restored.json';

const stage = (home: Home, name: 'unpacked' | 'checked' | 'placing' | 'replaced') =>
  join(home.path('restoring'), name);

export const unpackedIn = (home: Home) => stage(home, 'unpacked');

/** The point of no return. Returns the folder with the state that was replaced, if there was any. */
export function commitRestore(home: Home): string | undefined {
  const dir = unpackedIn(home);
  for (const entry of readdirSync(dir, { recursive: true, withFileTypes: true }))
    if (entry.isDirectory()) syncFolder(join(entry.parentPath, entry.name));
  syncFolder(dir);
  advance(home, dir, stage(home, 'checked'));
  return finishRestore(home);
}

/** The caller holds the home's lock. It may be cut short at any point, and called again. */
export function finishRestore(home: Home): string | undefined {
  if (!existsSync(home.path('restoring'))) return undefined;
  const [checked, placing, replaced] = [
    stage(home, 'checked'),
    stage(home, 'placing'),
    stage(home, 'replaced'),
  ];
  if (existsSync(checked)) {
    mkdirSync(replaced, { recursive: true, mode: 0o700 });
    for (const name of readdirSync(home.dir))
      if (STATE.includes(name.replace(/-(wal|shm|journal)$/, '')))
        renameSync(join(home.dir, name), join(replaced, name));
    advance(home, checked, placing);
  }
  if (existsSync(placing)) {
    for (const name of readdirSync(placing))
      place(join(placing, name), join(home.dir, name), DATA.includes(name));
  }
  const hadState = existsSync(replaced) && readdirSync(replaced).length > 0;
  const kept = join(home.dir, `replaced.${new Date().toISOString().replace(/[-:.]/g, '')}`);
  if (hadState) renameSync(replaced, kept);
  syncFolder(home.dir);
  rmSync(home.path('restoring'), { recursive: true });
  return hadState ? kept : undefined;
}

function place(from: string, to: string, merge: boolean): void {
  if (!existsSync(to)) return renameSync(from, to);
  if (!merge) return;
  for (const name of readdirSync(from)) place(join(from, name), join(to, name), false);
  syncFolder(to);
}

function advance(home: Home, from: string, to: string): void {
  syncFolder(home.dir);
  renameSync(from, to);
  syncFolder(home.path('restoring'));
}
