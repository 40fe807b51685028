import { execFile } from 'node:child_process';
import { TenderError } from '../errors.ts';

export interface Attempt {
  /** An empty folder, which is removed afterwards. */
  work: string;
  signal: AbortSignal;
  onProgress(message: string): void;
}

/** One way to get a bundle on this host. */
export interface Source {
  name: string;
  /** Resolves to the folders, under `work`, in which the programs then are. */
  fetch(attempt: Attempt): Promise<string[]>;
}

/** Runs a program to its end. A failure carries its last words. */
export function run(
  program: string,
  args: string[],
  options: { signal: AbortSignal; cwd?: string; env?: NodeJS.ProcessEnv },
): Promise<void> {
  const env = { ...process.env, LC_ALL: 'C', ...options.env };
  return new Promise((resolve, reject) => {
    const child = execFile(
      program,
      args,
      { ...options, env, maxBuffer: 2 ** 26 },
      (cause, stdout, stderr) => {
        if (!cause) return resolve();
        const lastWords = (stderr.trim() || stdout.trim() || cause.message).split(/\s*\n\s*/).slice(-4);
        reject(new TenderError('CommandFailed', lastWords.join(' '), { cause }));
      },
    );
    child.stdin?.end();
  });
}
