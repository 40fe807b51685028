import {
  closeSync,
  constants,
  fstatSync,
  ftruncateSync,
  openSync,
  readSync,
  statSync,
  writeSync,
} from 'node:fs';
import { type Clock, MINUTE } from './clock.ts';

/** How much of its end a log keeps when it is cut. */
export const KEPT_LOG_BYTES = 2 ** 20;
const LONGEST_LOG = 8 * KEPT_LOG_BYTES;

/**
 * Cuts a log down to its last whole lines, and returns how many bytes went. It works in place, so it needs no free
 * space, and writers that append carry on. A line written at the very moment of the cut can be lost.
 */
export function cutLog(file: string): number {
  const fd = openSync(file, constants.O_RDWR | constants.O_NOFOLLOW);
  try {
    const { size } = fstatSync(fd);
    if (size <= KEPT_LOG_BYTES) return 0;
    const buffer = Buffer.alloc(KEPT_LOG_BYTES);
    const read = (from: number) => buffer.subarray(0, readSync(fd, buffer, 0, buffer.length, from));
    // A last line that is longer than all we keep is kept in part.
    const cut =
      size -
      KEPT_LOG_BYTES +
      read(size - KEPT_LOG_BYTES)
        .subarray(0, -1)
        .indexOf('\n') +
      1;
    let kept = 0;
    // The second turn takes what was appended during the first.
    for (let turn = 0; turn < 2; turn++) {
      const part = read(cut + kept);
      kept += writeSync(fd, part, 0, part.length, kept);
    }
    ftruncateSync(fd, kept);
    return cut;
  } finally {
    closeSync(fd);
  }
}

/** Cuts a log whenever it has passed 8 MiB, looking now and once a minute. Returns a function that stops that. */
export function boundLog(file: string, clock: Clock): () => void {
  let cancel: () => void;
  const look = () => {
    try {
      if (statSync(file).size > LONGEST_LOG) cutLog(file);
    } catch {
      // There is no log, or nowhere to say what is wrong with it.
    }
    cancel = clock.after(MINUTE, look);
  };
  look();
  return () => cancel();
}
