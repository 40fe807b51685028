import type { ChildProcessWithoutNullStreams } from 'node:child_process';
import { shellWords } from '../../../host/shell.ts';
import { exitOf, launch, SHELL } from '../processes.ts';
import { type Command, shellArguments, signalGroup } from './command.ts';

export interface Size {
  rows: number;
  cols: number;
}

/** A pseudo-terminal. Node cannot open one, so util-linux's `script` does, and `stty` sets its size. */
export class Terminal {
  readonly #type: string;
  #size: Size;
  #device: string | undefined;
  #resizing = false;

  constructor(type: string, size: Size) {
    this.#type = type;
    this.#size = size;
  }

  run(line: string | undefined, env: Record<string, string>): Command {
    const size = this.#size;
    const inside = [
      `stty echo iutf8 ${sizeArguments(size).join(' ')}`,
      'export SSH_TTY="$(tty)"',
      'echo $$ "$SSH_TTY" >&3',
      `SHELL=${SHELL} exec ${shellWords(SHELL, ...shellArguments(line))} 3>&-`,
    ];
    const script = launch('script', ['-qefc', inside.join('; '), '/dev/null'], {
      env: { ...env, TERM: this.#type, SHELL: '/bin/sh' },
      stdio: ['pipe', 'pipe', 'pipe', 'pipe'],
    }) as ChildProcessWithoutNullStreams;
    let leader: number | undefined;
    script.stdio[3]?.once('data', (report: Buffer) => {
      const [pid, device] = report.toString().trim().split(' ');
      [leader, this.#device] = [Number(pid), device];
      if (this.#size !== size) void this.#applySize();
    });
    // The kernel gives the terminal's name to the next session that asks for one.
    script.once('exit', () => (leader = this.#device = undefined));
    return {
      stdin: script.stdin,
      stdout: script.stdout,
      stderr: script.stderr,
      exit: exitOf(script),
      signal: (name) => signalGroup(leader, name),
      // That closes the terminal, and the kernel hangs up on whatever was using it.
      hangUp: () => void script.kill('SIGKILL'),
    };
  }

  resize(size: Size): void {
    this.#size = size;
    void this.#applySize();
  }

  /** Dragging a window sends many sizes. They are applied one at a time, skipping to the newest. */
  async #applySize(): Promise<void> {
    if (this.#resizing) return;
    this.#resizing = true;
    for (let applied; this.#device && applied !== this.#size;) {
      applied = this.#size;
      const stty = launch('stty', ['-F', this.#device, ...sizeArguments(applied)], { stdio: 'ignore' });
      await exitOf(stty).catch(() => {});
    }
    this.#resizing = false;
  }
}

function sizeArguments({ rows, cols }: Size): string[] {
  return ['rows', String(Math.min(rows, 0xffff)), 'cols', String(Math.min(cols, 0xffff))];
}
