import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setImmediate as turn } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { MINUTE } from '../host/clock.ts';
import { TenderError } from '../host/errors.ts';
import { Snapshot } from '../store/snapshot.ts';
import { filesIn, STATE } from './contents.ts';

const PATIENCE = MINUTE;

const isDatabase = (path: string) => path.endsWith('.db');

/**
 * Copies a home's state as it was at one moment, which is what a power cut would have left, and the daemon recovers
 * from that. The daemon takes no part: if no file changed between a look at all of them and a hold on all of
 * them, then all were as they are held in between. If one did, we try again. A try takes about a millisecond.
 */
export async function copyState(from: string, to: string, signal: AbortSignal): Promise<void> {
  const snapshots = new Map<string, Snapshot>();
  const place = (path: string) => (
    mkdirSync(dirname(join(to, path)), { recursive: true, mode: 0o700 }),
    join(to, path)
  );
  const look = () =>
    filesIn(from, STATE).map((path) => ({
      path,
      bytes: isDatabase(path) ? undefined : readFileSync(join(from, path)),
    }));
  try {
    for (const deadline = performance.now() + PATIENCE; performance.now() < deadline; await turn()) {
      signal.throwIfAborted();
      const files = look();
      for (const { path } of files)
        if (isDatabase(path) && !snapshots.has(path))
          snapshots.set(path, new Snapshot(join(from, path), place(path)));
      const all = [...snapshots.values()];
      const marks = all.map((each) => each.mark());
      if (all.every((each, index) => each.hold() === marks[index]) && isDeepStrictEqual(look(), files)) {
        for (const { path, bytes } of files) if (bytes) writeFileSync(place(path), bytes, { mode: 0o600 });
        for (const each of all) each.copy();
        return;
      }
      for (const each of all) each.letGo();
    }
  } finally {
    for (const each of snapshots.values()) each.close();
  }
  throw new TenderError('Busy', `${from} was never still for a moment in a whole minute`, {
    next: 'Try again, or stop the daemon first with "tender down --keep", which ends no machine.',
  });
}
