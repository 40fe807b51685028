import { closeSync } from 'node:fs';
import { Socket } from 'node:net';
import type { Readable, Writable } from 'node:stream';
import { type Exit, exitOf, launch, SHELL } from '../processes.ts';
import { takePipes } from './pipes.ts';

/** A session's program, with or without a terminal. */
export interface Command {
  stdin: Writable;
  stdout: Readable;
  stderr: Readable;
  exit: Promise<Exit>;
  signal(name: string): void;
  /** The client has gone. */
  hangUp(): void;
}

/** Without a command line, the shell is a login shell. */
export function shellArguments(line: string | undefined): string[] {
  return line === undefined ? ['-l'] : ['-c', line];
}

export async function runWithPipes(line: string | undefined, env: Record<string, string>): Promise<Command> {
  const [input, output, errors] = await takePipes();
  const theirs = [input.read, output.write, errors.write];
  const ours = {
    stdin: new Socket({ fd: input.write, readable: false }),
    stdout: new Socket({ fd: output.read, writable: false }),
    stderr: new Socket({ fd: errors.read, writable: false }),
  };
  try {
    const child = launch(SHELL, shellArguments(line), { env, stdio: theirs });
    const signal = (name: string) => {
      if (child.exitCode === null && child.signalCode === null) signalGroup(child.pid, name);
    };
    return { ...ours, exit: exitOf(child), signal, hangUp: () => signal('SIGHUP') };
  } catch (error) {
    for (const stream of Object.values(ours)) stream.destroy();
    throw error;
  } finally {
    for (const fd of theirs) closeSync(fd);
  }
}

export function signalGroup(leader: number | undefined, name: string): void {
  try {
    if (leader) process.kill(-leader, name);
  } catch {
    // The group has just ended, or the client named a signal that does not exist.
  }
}
