import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { parseJson } from '../atproto/json.ts';
import { readIfThere, writeDurably } from '../host/files.ts';

/**
 * The ports of the local market's servers, kept with their databases. Both outlast a deleted object, and one that is
 * made again has to serve where accounts and other workspaces say that it is.
 */
export class Ports {
  readonly #dir: string;

  constructor(dir: string) {
    this.#dir = dir;
  }

  recall(kind: string): number | undefined {
    const stored = parseJson(readIfThere(this.#file(kind)) ?? '');
    // A file from before there was a version holds the bare number.
    return Number((stored as { port?: number } | undefined)?.port ?? stored) || undefined;
  }

  keep(kind: string, port: number | undefined): void {
    if (!port || port === this.recall(kind)) return;
    mkdirSync(this.#dir, { recursive: true, mode: 0o700 });
    writeDurably(this.#file(kind), `${JSON.stringify({ version: 1, port })}\n`);
  }

  #file(kind: string): string {
    return join(this.#dir, `${kind}.port`);
  }
}
