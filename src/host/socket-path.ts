import { closeSync, mkdtempSync, openSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join } from 'node:path';

/** A unix socket's address holds 104 bytes on macOS and 108 on Linux. Longer ones are silently cut. */
const LONGEST = 100;

/** A name for the socket at `path` that is short enough to bind or connect to, until `release` is called. */
export function shortSocketPath(path: string): { path: string; release(): void } {
  if (Buffer.byteLength(path) <= LONGEST) return { path, release() {} };
  if (process.platform === 'linux') {
    const folder = openSync(dirname(path), 'r');
    return { path: `/proc/self/fd/${folder}/${basename(path)}`, release: () => closeSync(folder) };
  }
  const scratch = mkdtempSync(join(tmpdir(), 'tender-'));
  symlinkSync(dirname(path), join(scratch, 'd'));
  return { path: join(scratch, 'd', basename(path)), release: () => rmSync(scratch, { recursive: true }) };
}
