import { type ChildProcess, spawn, type SpawnOptions } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';

export const HOME = '/root';
export const SHELL = existsSync('/bin/bash') ? '/bin/bash' : '/bin/sh';

const ENVIRONMENT = {
  HOME,
  SHELL,
  USER: 'root',
  LOGNAME: 'root',
  LANG: 'C.UTF-8',
  PATH: `/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:${dirname(process.execPath)}`,
};

const OOM_SCORE = '/proc/self/oom_score_adj';

export type Exit = number | NodeJS.Signals;

/** Starts a process in a session of its own, as one that the kernel kills before the agent when memory runs out. */
export function launch(program: string, args: string[], options: SpawnOptions): ChildProcess {
  // The score is inherited. Setting the child's afterwards would miss whatever it had already forked.
  const ours = readFileSync(OOM_SCORE);
  writeFileSync(OOM_SCORE, '1000');
  try {
    const cwd = existsSync(HOME) ? HOME : '/';
    return spawn(program, args, { cwd, detached: true, ...options, env: { ...ENVIRONMENT, ...options.env } });
  } finally {
    writeFileSync(OOM_SCORE, ours);
  }
}

/** Does not wait for what the process left in the background. Rejects if it could not be started. */
export function exitOf(child: ChildProcess): Promise<Exit> {
  return new Promise((resolve, reject) => {
    child.on('error', reject).once('exit', (code, signal) => resolve(signal ?? code ?? 0));
  });
}
