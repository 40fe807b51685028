import { copyFileSync, existsSync, readFileSync, renameSync, rmSync, statSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { backoff, MINUTE, SECOND } from '../../host/clock.ts';
import { inspectDetached, killDetached, spawnDetached } from '../../host/detached.ts';
import type { Explanation } from '../../kinds/fields.ts';
import { MiB } from '../../kinds/quantity.ts';

const LONGEST_LOG = 8 * MiB;
const TAIL_LINES = 3;
/** A program that has run for this long starts its count of exits afresh. */
const STEADY = MINUTE;

/** One program of a control plane, whichever daemon started it. */
export class PlaneProcess {
  readonly #name: string;
  readonly #dir: string;
  readonly #record: string;
  readonly #log: string;
  #startedAt = 0;
  #dueAt = 0;
  /** Its last exit, and how many there have been without a steady run in between. */
  exit: { count: number; why: Explanation } | undefined;

  constructor(dir: string, name: string) {
    this.#name = name;
    this.#dir = dir;
    this.#record = join(dir, `${name}.process`);
    this.#log = join(dir, `${name}.log`);
  }

  isRunning(): boolean {
    return inspectDetached(this.#record) === 'Running';
  }

  /** Whether it has exited since the last look. If so, its next start is put off. */
  noteExit(now: number): boolean {
    if (inspectDetached(this.#record) !== 'Exited') return false;
    const earlier = now - this.#startedAt > STEADY ? 0 : (this.exit?.count ?? 0);
    this.#dueAt = now + backoff(earlier, 100, 30 * SECOND);
    this.exit = { count: earlier + 1, why: this.#whyExited() };
    rmSync(this.#record);
    return true;
  }

  async startIfDue(argv: string[], now: number): Promise<void> {
    if (now < this.#dueAt) return;
    if (existsSync(this.#log)) renameSync(this.#log, `${this.#log}.1`);
    this.#startedAt = now;
    await spawnDetached(this.#record, { argv, cwd: this.#dir, env: {}, log: this.#log });
  }

  async kill(graceMs = 0): Promise<void> {
    await killDetached(this.#record, { graceMs });
    rmSync(this.#record, { force: true });
  }

  /** In place, since the program keeps the file open. */
  trimLog(): void {
    if ((statSync(this.#log, { throwIfNoEntry: false })?.size ?? 0) < LONGEST_LOG) return;
    copyFileSync(this.#log, `${this.#log}.1`);
    truncateSync(this.#log);
  }

  #whyExited(): Explanation {
    const lines = existsSync(this.#log) ? readFileSync(this.#log, 'utf8').trim().split('\n') : [];
    const tail = lines.slice(-TAIL_LINES).map((line) => line.slice(0, 400));
    return {
      reason: 'ProgramExited',
      message: `${this.#name} exited, and is being started again. Its log ended: ${tail.join(' | ') || '(empty)'}`,
      next: `Read ${this.#log}, and ${this.#name}.log.1 beside it for the run before.`,
    };
  }
}
