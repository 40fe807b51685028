import { accessSync, chmodSync, constants, existsSync, mkdirSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { codeOf, messageOf, TenderError } from './errors.ts';
import { refuseNewerHome } from './formats.ts';

export type HomeEntry =
  | 'daemon.sock'
  | 'daemon.log'
  | 'console.html'
  | 'lock'
  | 'config.yaml'
  | 'market.json'
  | 'store.db'
  | 'store.json'
  | 'vault'
  | 'vault.json'
  | 'components'
  | 'machines'
  | 'qemu'
  | 'firecracker'
  | 'sandboxes'
  | 'ballast'
  | 'ssh'
  | 'clusters'
  | 'images'
  | 'kubectl.json'
  | 'replica.json'
  | 'restoring';

/** Where one daemon keeps its state. */
export class Home {
  readonly dir: string;

  constructor(dir = process.env.TENDER_HOME) {
    this.dir = resolve(
      dir || join(process.env.XDG_STATE_HOME || join(homedir(), '.local', 'state'), 'tender'),
    );
  }

  path(name: HomeEntry) {
    return join(this.dir, name);
  }

  /** Whether a daemon has ever kept objects for this home, here or on an API server. */
  get hasStore(): boolean {
    return existsSync(this.path('store.db')) || existsSync(this.path('store.json'));
  }

  /**
   * Makes the folder if need be, and comes before any write to it. Whoever can enter it can do all that its owner can,
   * so it is kept private.
   */
  prepare(): void {
    const next = 'Set TENDER_HOME to a folder of your own.';
    refuseNewerHome(this.dir);
    try {
      makeFolder(this.dir);
      if (!statSync(this.dir).isDirectory()) throw new Error('it is a file');
      accessSync(this.dir, constants.W_OK);
    } catch (error) {
      const cause = /^(EACCES|EROFS)$/.test(codeOf(error) ?? '') ? 'it cannot be written' : messageOf(error);
      throw new TenderError('BadHome', `cannot use ${this.dir} as Tender's home: ${cause}`, { next });
    }
    const { uid, mode } = statSync(this.dir);
    const STICKY = 0o1000;
    if (uid !== (process.getuid?.() ?? uid) || mode & STICKY) {
      throw new TenderError('BadHome', `${this.dir} belongs to another user, or is shared`, { next });
    }
    if (mode & 0o077) chmodSync(this.dir, 0o700);
  }
}

/** Node's own recursive mkdir never returns below a folder such as /proc, which says ENOENT to every new name. */
function makeFolder(path: string): void {
  if (existsSync(path)) return;
  makeFolder(dirname(path));
  try {
    mkdirSync(path, 0o700);
  } catch (error) {
    if (codeOf(error) !== 'EEXIST') throw error;
  }
}
