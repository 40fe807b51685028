import type { ExecOptions } from '../client/exec.ts';
import type { Machine } from '../client/machine.ts';
import { codeOf } from '../host/errors.ts';
import { exitCodeFor } from '../host/signals.ts';

/** Runs a command, or a shell if there is none, on this process's own stdin, stdout and stderr. */
export async function attach(
  machine: Machine,
  argv: string[],
  options: Pick<ExecOptions, 'cwd' | 'env' | 'signal'> & { tty?: boolean },
): Promise<number> {
  const { stdin, stdout, stderr } = process;
  // A PTY mixes stderr into stdout, so there is none where either is redirected.
  const { tty = stdin.isTTY && stdout.isTTY && stderr.isTTY, ...rest } = options;
  const screen = stdout.isTTY ? stdout : Object.assign(stdout, { rows: 24, columns: 80 });
  // What the guest draws on our terminal is subject to the same wish. TERM goes along with the PTY.
  const env = { ...(tty && process.env.NO_COLOR && { NO_COLOR: '1' }), ...options.env };
  const raw = tty && stdin.isTTY;
  if (raw) stdin.setRawMode(true);
  try {
    return (
      await machine.exec(argv, { ...rest, env, stdin, stdout, stderr, terminal: tty ? screen : undefined })
    ).exitCode;
  } catch (error) {
    if (codeOf(error) === 'EPIPE') return exitCodeFor('SIGPIPE');
    throw error;
  } finally {
    if (raw && !stdin.destroyed) stdin.setRawMode(false);
    stdin.destroy();
  }
}
