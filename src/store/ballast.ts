import { randomBytes } from 'node:crypto';
import { statfsSync, statSync, truncateSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { dirname } from 'node:path';
import { MiB } from '../kinds/quantity.ts';

export const BALLAST_BYTES = 32 * MiB;
/** More than any one commit takes. */
const SLICE = 2 * MiB;

/**
 * A file that holds disk space for the day that there is none, since even a release has to be written down.
 * It is given up a slice at a time, so that whatever filled the disk cannot take it all at once.
 */
export class Ballast {
  readonly #file: string;

  constructor(file: string) {
    this.#file = file;
  }

  /** Call it before a write, or with `failed` after one that found no room: a quota does not show as a full disk. */
  makeRoom(failed = false): void {
    try {
      const free = this.#free();
      if (free >= SLICE / 2 && !failed) return;
      truncateSync(this.#file, Math.max(0, this.#size() - SLICE));
    } catch {
      // There is none to give, and the write will speak for itself.
    }
  }

  /** Takes back what was given up, if that leaves as much again free. */
  async refill(): Promise<void> {
    const size = this.#size();
    if (size >= BALLAST_BYTES || this.#free() < 2 * BALLAST_BYTES - size) return;
    // Zeros would take no space on a filesystem that compresses.
    const block = randomBytes(SLICE / 8);
    const file = await open(this.#file, 'a', 0o600);
    try {
      for (let left = BALLAST_BYTES - size; left > 0; left -= block.length)
        await file.write(block, 0, Math.min(left, block.length));
    } finally {
      await file.close();
    }
  }

  #size(): number {
    return statSync(this.#file, { throwIfNoEntry: false })?.size ?? 0;
  }

  #free(): number {
    const { bfree, bavail, bsize } = statfsSync(dirname(this.#file));
    return (process.geteuid?.() === 0 ? bfree : bavail) * bsize;
  }
}
