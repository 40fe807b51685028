import { link, lstat, realpath, rm, symlink } from 'node:fs/promises';
import { dirname, join, posix } from 'node:path';
import type { Readable, Writable } from 'node:stream';
import { Unpack } from 'tar/unpack';
import { messageOf } from '../host/errors.ts';

/**
 * Unpacks a stranger's archive, and resolves to what had to be left out. Nothing is written outside `dir`, no link
 * leads out of it, and nothing gets an owner or special mode bits.
 */
export async function unpack(archive: Readable, dir: string): Promise<string[]> {
  const failures: string[] = [];
  const links = { Link: new Map<string, string>(), SymbolicLink: new Map<string, string>() };
  const unpacker = new Unpack({
    cwd: dir,
    preserveOwner: false,
    // tar refuses a link to a link, as shared libraries have, and makes an absolute one relative.
    // It waits for ever on a hard link to a folder above it.
    filter(path, entry) {
      if (!('type' in entry) || (entry.type !== 'SymbolicLink' && entry.type !== 'Link')) return true;
      links[entry.type].set(posix.normalize(path), entry.linkpath ?? '');
      return false;
    },
    onReadEntry: (entry) => void (entry.mode &&= entry.mode & 0o777),
    onwarn: (code, message, { entry }) => {
      const { path } = (entry ?? {}) as { path?: string };
      if (code !== 'TAR_ENTRY_INFO') failures.push(path ? `${path}: ${message}` : message);
    },
  });
  await new Promise((done) => {
    unpacker.on('close', done).on('error', (error) => done(failures.push(messageOf(error))));
    archive.pipe(unpacker as unknown as Writable);
  });
  const note = (path: string) => (error: unknown) => failures.push(`${path}: ${messageOf(error)}`);
  for (const [path, to] of links.Link) await hardLink(dir, path, to).catch(note(path));
  for (const [path, to] of links.SymbolicLink) await softLink(dir, path, to).catch(note(path));
  return failures;
}

const leadsOut = (name: string) => /^(\/|\.\.(\/|$))/.test(name);
const outside = (to: string) => new Error(`it links to ${to}, which may be outside the folder`);

/** `to` is a path in the archive, and must be a plain file. */
async function hardLink(dir: string, path: string, to: string): Promise<void> {
  if ([path, posix.normalize(to)].some(leadsOut)) throw outside(to);
  const [place, file] = [await placeOf(dir, path), await placeOf(dir, to)];
  if (!(await lstat(file)).isFile()) throw new Error(`it links to ${to}, which is not a file`);
  if (place === file) return;
  await rm(place, { force: true });
  await link(file, place);
}

/** A link stays inside if it lies in real folders, and climbs only at its start, and no higher than `dir`. */
async function softLink(dir: string, path: string, to: string): Promise<void> {
  const climbsLater = to
    .replace(/^(\.\.?(\/+|$))+/, '')
    .split('/')
    .includes('..');
  if (climbsLater || posix.isAbsolute(to) || [path, posix.join(posix.dirname(path), to)].some(leadsOut))
    throw outside(to);
  const place = await placeOf(dir, path);
  await rm(place, { force: true });
  await symlink(to, place);
}

async function placeOf(dir: string, path: string): Promise<string> {
  const place = join(await realpath(dir), path);
  if ((await realpath(dirname(place))) !== dirname(place)) throw new Error('it lies behind another link');
  return place;
}
