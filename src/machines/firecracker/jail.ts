// Firecracker's jail, in a machine's folder:
//
//     jail/PROGRAM/ID/root  all that Firecracker sees      root  a link to it
import { execFile } from 'node:child_process';
import { chownSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { promisify } from 'node:util';
import { shellWords } from '../../host/shell.ts';
import { spareUid } from '../common/draw.ts';
import type { Folder } from '../common/folder.ts';
import { SYSTEM_PATH } from '../common/host.ts';
import type { Programs } from './programs.ts';

/** Where the jailer's Firecracker puts it. */
export const API_SOCKET = 'run/firecracker.socket';

const LONGEST_ID = 64;

export function inJail(folder: Folder, name: string): string {
  return folder.path(join('root', name));
}

/**
 * Makes the jail's folder, and returns the command that starts Firecracker there, to be run in `folder`. Each of
 * `shared` is mounted in it by that name, read-only: a link cannot cross filesystems, and clones that map one file
 * share its memory. The mounts are in a namespace that ends with Firecracker.
 */
export function makeJail(
  folder: Folder,
  { firecracker, jailer }: Programs,
  machineId: string,
  shared: Record<string, string>,
): string[] {
  const [id, uid] = [machineId.slice(0, LONGEST_ID), String(spareUid(machineId))];
  const root = join('jail', basename(firecracker), id, 'root');
  mkdirSync(folder.path(root), { recursive: true });
  symlinkSync(root, folder.path('root'));
  for (const name of Object.keys(shared)) writeFileSync(inJail(folder, name), '');

  const mounts = [
    // The jailer puts devices and a program in the jail, which the home's filesystem may forbid.
    ['--bind', root, root],
    ['-o', 'remount,bind,dev,exec,nosuid', root],
    ...Object.entries(shared).map(([name, file]) => ['--bind', '-o', 'ro', file, join(root, name)]),
  ];
  // It stays in the namespaces and groups that it is started in. With --daemonize the console would be lost.
  const jailing = [jailer, '--id', id, '--exec-file', firecracker, '--uid', uid, '--gid', uid];
  const script = `umask 022
${mounts.map((words) => shellWords('mount', '--no-mtab', ...words)).join('\n')}
exec ${shellWords(...jailing, '--chroot-base-dir', 'jail')} </dev/null 3<&-`;
  const apart = ['unshare', '--mount', '--propagation=slave', '--ipc', '--pid', '--fork'];
  // Pruning goes by the names of open files, and Firecracker has them under others.
  const held = Object.values(shared)[0] ?? '/dev/null';
  return ['sh', '-c', 'exec "$@" 3<"$0"', held, ...apart, 'sh', '-ec', script];
}

/** Gives the jail's user a copy of `file`, which shares its blocks where the filesystem can. */
export async function copyIn(folder: Folder, machineId: string, file: string, name: string): Promise<void> {
  await copy(file, inJail(folder, name), 'share blocks');
  chownSync(inJail(folder, name), spareUid(machineId), spareUid(machineId));
}

/** Either way holes stay holes, which they would not with Node's own copy. */
export async function copy(from: string, to: string, how: 'share blocks' | 'skip zeros'): Promise<void> {
  const flags = how === 'share blocks' ? ['--reflink=auto'] : ['--reflink=never', '--sparse=always'];
  const env = { PATH: SYSTEM_PATH };
  await promisify(execFile)('cp', [...flags, '--', from, to], { env }).catch((cause: { stderr?: string }) => {
    const reason = cause.stderr?.trim().split(': ').at(-1) || 'cp failed';
    throw new Error(`cannot copy its ${basename(to)}: ${reason}`, { cause });
  });
}
