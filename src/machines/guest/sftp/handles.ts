import type { FileHandle } from 'node:fs/promises';

/** A folder that is being listed, with the names not yet sent. */
interface Listing {
  path: Buffer;
  names: Buffer[];
}

/** What one session has open. */
export class Handles {
  readonly #open = new Map<string, FileHandle | Listing>();
  #next = 0;

  add(opened: FileHandle | Listing): string {
    const handle = String(this.#next++);
    this.#open.set(handle, opened);
    return handle;
  }

  file(handle: Buffer): FileHandle {
    const opened = this.#open.get(handle.toString());
    if (!opened || 'names' in opened) throw new Error('not an open file');
    return opened;
  }

  listing(handle: Buffer): Listing {
    const opened = this.#open.get(handle.toString());
    if (!opened || !('names' in opened)) throw new Error('not an open folder');
    return opened;
  }

  async close(handle: string): Promise<void> {
    const opened = this.#open.get(handle);
    if (!opened) throw new Error('not open');
    this.#open.delete(handle);
    if (!('names' in opened)) await opened.close();
  }

  async closeAll(): Promise<void> {
    await Promise.allSettled([...this.#open.keys()].map((handle) => this.close(handle)));
  }
}
