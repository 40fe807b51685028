import type { Stats } from 'node:fs';
import { chmod, chown, truncate, utimes } from 'node:fs/promises';
import { type Reader, uint32, uint64 } from '../../../host/ssh-wire.ts';

interface Attributes {
  size?: number;
  owner?: [uid: number, gid: number];
  mode?: number;
  times?: [accessed: number, modified: number];
}

const Has = { size: 1, owner: 2, mode: 4, times: 8 };

export const NO_ATTRIBUTES = uint32(0);

export function readAttributes(request: Reader): Attributes {
  const flags = request.uint32();
  return {
    size: flags & Has.size ? request.uint64() : undefined,
    owner: flags & Has.owner ? [request.uint32(), request.uint32()] : undefined,
    mode: flags & Has.mode ? request.uint32() & 0o7777 : undefined,
    times: flags & Has.times ? [request.uint32(), request.uint32()] : undefined,
  };
}

export async function applyAttributes(path: Buffer | string, attributes: Attributes): Promise<void> {
  const { size, owner, mode, times } = attributes;
  if (size !== undefined) await truncate(path, size);
  if (mode !== undefined) await chmod(path, mode);
  if (times) await utimes(path, ...times);
  if (owner) await chown(path, ...owner);
}

export function encodeAttributes({ size, uid, gid, mode, atimeMs, mtimeMs }: Stats): Buffer {
  const flags = Has.size | Has.owner | Has.mode | Has.times;
  const rest = [uid, gid, mode, atimeMs / 1000, mtimeMs / 1000].map(uint32);
  return Buffer.concat([uint32(flags), uint64(size), ...rest]);
}

/** What `ls -l` prints before a name. Clients show it as it is. */
export function describe({ mode, nlink, uid, gid, size, mtime }: Stats): string {
  const type = '?pc?d?b?-?l?s???'.charAt(mode >> 12);
  const rights = 'rwxrwxrwx'.replace(/./g, (letter, at: number) => (mode & (0o400 >> at) ? letter : '-'));
  const owners = [uid, gid].map((id) => String(id || 'root').padEnd(8)).join(' ');
  const when = `${mtime.toDateString().slice(4, 10)} ${mtime.toTimeString().slice(0, 5)}`;
  return `${type}${rights} ${String(nlink).padStart(4)} ${owners} ${String(size).padStart(8)} ${when} `;
}
