import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import { codeOf, TenderError } from '../../host/errors.ts';
import { SYSTEM_PATH } from '../common/host.ts';

const TAKEN = 75;

/**
 * The kernel's lock on a folder, which takes no disk space. Node has no flock, but the lock that a child takes on a
 * descriptor of ours lasts until every holder of that descriptor has closed it or died.
 */
export class FolderLock {
  readonly fd: number;

  constructor(folder: string) {
    this.fd = openSync(folder, 'r');
  }

  /** False if another has it. */
  tryTake(): Promise<boolean> {
    return this.#flock(['--nonblock']);
  }

  async take(signal: AbortSignal): Promise<void> {
    // In short turns, so that a waiter who is killed leaves no flock behind for long.
    while (!(await this.#flock(['--timeout', '2'], signal)));
  }

  close(): void {
    closeSync(this.fd);
  }

  async #flock(flags: string[], signal?: AbortSignal): Promise<boolean> {
    const child = spawn('flock', [...flags, '--conflict-exit-code', String(TAKEN), '3'], {
      env: { PATH: SYSTEM_PATH },
      stdio: ['ignore', 'ignore', 'ignore', this.fd],
      detached: true,
      signal,
    });
    const [code] = await once(child, 'exit').catch((cause: unknown) => {
      signal?.throwIfAborted();
      if (codeOf(cause) !== 'ENOENT') throw cause;
      throw new TenderError('HostUnfit', 'cannot find flock', { next: 'Install util-linux.', cause });
    });
    if (code === 0 || code === TAKEN) return code === 0;
    throw new TenderError('BadCache', "the cache's filesystem cannot lock a folder", {
      next: 'Set TENDER_CACHE to a folder on a local disk.',
    });
  }
}
