import { join } from 'node:path';
import { messageOf } from '../../host/errors.ts';
import { readIfThere, writeDurably } from '../../host/files.ts';
import type { Log } from '../../host/log.ts';
import * as z from '../../host/zod.ts';
import { parseJson } from '../json.ts';

const Stored = z.object({ version: z.literal(1), cursors: z.record(z.string(), z.int().min(0)) });

export type Cursors = z.infer<typeof Stored>['cursors'];

/** Where each stream was left. To lose it costs only a catch-up, so no failure here is passed on. */
export class CursorFile {
  readonly #file: string;
  readonly #log: Log;
  #stored = '{}';

  constructor(dir: string, log: Log) {
    this.#file = join(dir, 'cursors.json');
    this.#log = log;
  }

  read(): Cursors {
    try {
      const text = readIfThere(this.#file);
      const cursors = text === undefined ? {} : Stored.parse(parseJson(text)).cursors;
      this.#stored = JSON.stringify(cursors);
      return cursors;
    } catch {
      this.#log.warn({ file: this.#file }, 'cursors not readable, so streams are followed from now');
      return {};
    }
  }

  /** Does nothing if they are as stored. */
  write(cursors: Partial<Cursors>): void {
    const text = JSON.stringify(cursors);
    if (text === this.#stored) return;
    try {
      writeDurably(this.#file, JSON.stringify({ version: 1, cursors }));
      this.#stored = text;
    } catch (error) {
      this.#log.warn({ error: messageOf(error) }, 'cursors not stored');
    }
  }
}
