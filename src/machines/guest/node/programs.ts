import { spawn } from 'node:child_process';
import { mkdirSync, openSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { pipeline, type Readable } from 'node:stream';
import { backoff, delay, MINUTE, SECOND, systemClock } from '../../../host/clock.ts';
import { messageOf } from '../../../host/errors.ts';
import { NODE_BIN } from '../../node-protocol.ts';
import { exitOf } from '../processes.ts';

export const env = { PATH: `${NODE_BIN}:/usr/sbin:/usr/bin:/sbin:/bin` };

/** Runs a program to its end, and rejects if it fails. Its complaints go to our log. */
export async function run(program: string, args: string[], input?: Readable): Promise<void> {
  const child = spawn(program, args, { env, stdio: ['pipe', 'ignore', 'inherit'] });
  if (input) pipeline(input, child.stdin, () => {});
  const exit = await exitOf(child);
  if (exit !== 0) throw new Error(`${program} ended with ${exit}`);
}

/** Runs a program for as long as the guest lives, with a log of its own. */
export async function keepRunning(program: string, args: string[]): Promise<never> {
  const log = openSync(`/var/log/${program}.log`, 'a', 0o600);
  for (let failures = 0; ; failures++) {
    const started = performance.now();
    const exit = await exitOf(spawn(program, args, { env, stdio: ['ignore', log, log] })).catch(messageOf);
    console.error(`${program} ended with ${exit}`);
    if (performance.now() - started > MINUTE) failures = 0;
    await delay(systemClock, backoff(failures, 100, 10 * SECOND));
  }
}

/** Writes a file that only root can read, and returns its path. */
export function writePrivate(path: string, content: string | Buffer): string {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content, { mode: 0o600 });
  return path;
}
