import { chmodSync, mkdirSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { codeOf, messageOf, TenderError } from './errors.ts';

/** Where one daemon keeps its state. */
export class Home {
  readonly dir: string;

  constructor(dir = process.env.TENDER_HOME) {
    this.dir = resolve(
      dir || join(process.env.XDG_STATE_HOME || join(homedir(), '.local', 'state'), 'tender'),
    );
  }

  path(
    name:
      | 'daemon.sock'
      | 'daemon.log'
      | 'lock'
      | 'config.yaml'
      | 'store.db'
      | 'vault'
      | 'components'
      | 'machines'
      | 'ssh'
      | 'clusters'
      | 'images',
  ) {
    return join(this.dir, name);
  }

  /** Makes the folder if need be. Whoever can enter it can do all that its owner can, so it is kept private. */
  prepare(): void {
    const next = 'Set TENDER_HOME to a folder of your own.';
    try {
      mkdirSync(this.dir, { recursive: true, mode: 0o700 });
    } catch (error) {
      const cause = codeOf(error) === 'EEXIST' ? 'it is a file' : (codeOf(error) ?? messageOf(error));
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
