import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Entry } from './snapshot.ts';

/** The HTTP routes of each server of a real daemon, which runs in a home of its own. */
export async function routeEntries(): Promise<Entry[]> {
  const dir = mkdtempSync(join(tmpdir(), 'tender-surface-'));
  const daemon = fork(new URL('probe-daemon.ts', import.meta.url), {
    execArgv: ['--import', import.meta.resolve('tsx')],
    env: { PATH: process.env.PATH, HOME: dir, TENDER_HOME: join(dir, 'home') },
    stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
  });
  let entries: Entry[] | undefined;
  daemon.once('message', (message) => {
    entries = message as Entry[];
    daemon.kill();
  });
  await once(daemon, 'exit');
  rmSync(dir, { recursive: true, force: true });
  if (!entries) throw new Error('the daemon ended before it had listed its routes');
  return entries;
}
