import { randomUUID } from 'node:crypto';
import { lstatSync, realpathSync, statSync } from 'node:fs';
import { mkdir, open, rename, rm } from 'node:fs/promises';
import { basename, dirname, join, posix } from 'node:path';
import { PassThrough, type Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { Pack } from 'tar/pack';
import { TenderError } from '../host/errors.ts';
import type { ExecOptions, ExecResult } from './exec.ts';
import { projectFiles } from './project-files.ts';
import { unpack } from './unpack.ts';

type Exec = (command: readonly string[], options?: ExecOptions) => Promise<ExecResult>;

// Scripts for the guest. Paths reach them as arguments, never as text.
const TARGET = 'to=$1; [ -d "$to" ] && to=$to/$2';
const RECEIVE_FILE = `${TARGET}; case $1 in */) mkdir -p -- "$1" && to=$1$2;; esac; cat > "$to" && chmod "$3" -- "$to"`;
const RECEIVE_FOLDER = `${TARGET}; mkdir -p -- "$to" && cd -- "$to" && tar -x --no-same-owner -f -`;
const DESCRIBE = 'if [ -d "$1" ]; then echo folder; elif [ -f "$1" ]; then stat -L -c %a -- "$1"; fi';
const SEND_FOLDER = 'cd -- "$1" && tar -c -f - .';

export async function upload(
  exec: Exec,
  from: string,
  to: string,
  { gitignore = false, contents = false },
): Promise<void> {
  const stats = statSync(from, { throwIfNoEntry: false });
  if (!stats) throw new TenderError('NotFound', `there is no file or folder at ${from}`);
  const name = basename(from).replace(/^\.\.$/, '.');
  if (!stats.isDirectory()) {
    const mode = (stats.mode & 0o777).toString(8);
    await send(exec, RECEIVE_FILE, [onGuest(to), name, mode], (await open(from)).createReadStream());
    return;
  }
  const paths = gitignore ? await projectFiles(from) : [];
  const archive = new Pack({ cwd: realpathSync(from), noDirRecurse: gitignore });
  const stdin = new PassThrough();
  archive.on('error', (error) => stdin.destroy(error as Error)).pipe(stdin);
  // Without "./", tar takes the start of a name such as "c:x" for a drive, and drops it.
  for (const path of ['', ...paths]) archive.add(`./${path}`);
  archive.end();
  await send(exec, RECEIVE_FOLDER, [onGuest(to), contents ? '.' : name], stdin);
}

/** Reading can fail while the login is still under way, before `exec` listens for that. */
async function send(exec: Exec, text: string, args: string[], stdin: Readable): Promise<void> {
  stdin.on('error', () => {});
  await script(exec, text, args, { stdin }).finally(() => stdin.destroy());
}

export async function download(exec: Exec, from: string, to: string, { contents = false }): Promise<void> {
  const source = onGuest(from);
  const found = (await script(exec, DESCRIBE, [source])).trim();
  if (!found) throw new TenderError('NotFound', `the machine has no file or folder at ${from}`);
  const name = posix.basename(source).replace(/^\.\.$/, '.');
  const inside = to.endsWith('/') || statSync(to, { throwIfNoEntry: false })?.isDirectory();
  const target = inside && !(contents && found === 'folder') ? join(to, name) : to;
  await mkdir(found === 'folder' ? target : dirname(target), { recursive: true });
  if (found === 'folder') await downloadFolder(exec, source, target);
  else await downloadFile(exec, source, target, Number.parseInt(found, 8) & 0o777);
}

/** The file appears whole, or not at all. A link, pipe or device, such as /dev/null, is written to and not replaced. */
async function downloadFile(exec: Exec, source: string, target: string, mode: number): Promise<void> {
  const inPlace = lstatSync(target, { throwIfNoEntry: false })?.isFile() === false;
  const draft = join(dirname(target), `.tender-${randomUUID()}`);
  const stdout = (await (inPlace ? open(target, 'w', mode) : open(draft, 'wx', mode))).createWriteStream();
  // A write that is under way when the copy is given up fails too, after `exec` has stopped listening.
  stdout.on('error', () => {});
  try {
    await script(exec, 'cat -- "$1"', [source], { stdout });
    await finished(stdout.end());
    if (!inPlace) await rename(draft, target);
  } finally {
    stdout.destroy();
    await rm(draft, { force: true });
  }
}

async function downloadFolder(exec: Exec, source: string, target: string): Promise<void> {
  const stdout = new PassThrough();
  const unpacked = unpack(stdout, target);
  await script(exec, SEND_FOLDER, [source], { stdout }).finally(() => stdout.end());
  const failures = await unpacked;
  if (failures.length > 0)
    throw new TenderError('CopyFailed', `not everything was copied: ${failures.slice(0, 5).join('; ')}`);
}

async function script(exec: Exec, text: string, args: string[], options?: ExecOptions): Promise<string> {
  const { exitCode, stdout, stderr } = await exec(['sh', '-c', text, 'copy', ...args], options);
  if (exitCode === 0) return stdout;
  throw new TenderError(
    'CopyFailed',
    `the copy failed on the machine: ${stderr.trim().slice(0, 1000) || `exit code ${exitCode}`}`,
  );
}

/** Commands start in root's home, which a leading "~" or an empty path also means. */
function onGuest(path: string): string {
  return path.replace(/^~(?=\/|$)|^$/, '.');
}
