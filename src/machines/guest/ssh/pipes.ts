import { constants, openSync } from 'node:fs';
import { launch } from '../processes.ts';

export interface Pipe {
  read: number;
  write: number;
}

type Pipes = [stdin: Pipe, stdout: Pipe, stderr: Pipe];

/** Holds three pipes as descriptors 3 to 5, prints its pid, and waits for its stdin to close. */
const HOLD_PIPES = `exec 6<&0
: | { exec 3<&0; : | { exec 4<&0; : | { exec 5<&0; read -r pid _ </proc/self/stat; echo $pid; read -r _ <&6; }; }; }`;

let spare: Promise<Pipes> | undefined;

/** Makes the next command's pipes ahead of time. */
export function preparePipes(): void {
  (spare ??= makePipes()).catch(() => (spare = undefined));
}

/**
 * Real pipes, which the caller must close. What Node calls a pipe is a socket, on which `echo >/dev/stderr` and
 * `cat /dev/stdin` fail. It cannot call pipe(2), so a shell does, and we open both ends through /proc.
 */
export function takePipes(): Promise<Pipes> {
  const pipes = spare ?? makePipes();
  spare = undefined;
  return pipes;
}

async function makePipes(): Promise<Pipes> {
  const holder = launch('/bin/sh', ['-c', HOLD_PIPES], { stdio: ['pipe', 'pipe', 'ignore'] });
  try {
    const pid = await new Promise<number>((resolve, reject) => {
      holder.on('error', reject).on('close', () => reject(new Error('cannot make pipes')));
      holder.stdout?.once('data', (line: Buffer) => resolve(Number(line)));
    });
    const open = (fd: number): Pipe => ({
      read: openSync(`/proc/${pid}/fd/${fd}`, constants.O_RDONLY),
      write: openSync(`/proc/${pid}/fd/${fd}`, constants.O_WRONLY),
    });
    return [open(3), open(4), open(5)];
  } finally {
    holder.stdin?.destroy();
  }
}
