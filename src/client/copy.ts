import { randomUUID } from 'node:crypto';
import { createReadStream, statSync } from 'node:fs';
import { mkdir, open, rename, rm } from 'node:fs/promises';
import { basename, dirname, join, posix, resolve } from 'node:path';
import { PassThrough, Readable, type Writable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { Pack } from 'tar/pack';
import { Unpack } from 'tar/unpack';
import { TenderError } from '../host/errors.ts';
import type { ExecOptions, ExecResult } from './exec.ts';
import { projectFiles } from './project-files.ts';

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
  const name = basename(from);
  if (!stats.isDirectory()) {
    const mode = (stats.mode & 0o777).toString(8);
    await script(exec, RECEIVE_FILE, [onGuest(to), name, mode], { stdin: createReadStream(from) });
    return;
  }
  const paths = gitignore ? await projectFiles(from) : [];
  const archive = new Pack({ cwd: resolve(from), noDirRecurse: gitignore });
  for (const path of ['.', ...paths]) archive.add(path);
  await script(exec, RECEIVE_FOLDER, [onGuest(to), contents ? '.' : name], {
    stdin: Readable.from(archive.end(), { objectMode: false }),
  });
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

/** The file appears whole, or not at all. */
async function downloadFile(exec: Exec, source: string, target: string, mode: number): Promise<void> {
  const draft = join(dirname(target), `.tender-${randomUUID()}`);
  const stdout = (await open(draft, 'wx', mode)).createWriteStream();
  try {
    await script(exec, 'cat -- "$1"', [source], { stdout });
    await finished(stdout.end());
    await rename(draft, target);
  } finally {
    stdout.destroy();
    await rm(draft, { force: true });
  }
}

/** The archive is a stranger's: tar keeps it inside `target`, and it gets no owners or special mode bits. */
async function downloadFolder(exec: Exec, source: string, target: string): Promise<void> {
  const failures: string[] = [];
  const unpack = new Unpack({
    cwd: target,
    preserveOwner: false,
    onReadEntry: (entry) => void (entry.mode &&= entry.mode & 0o777),
    onwarn: (code, message) => {
      if (code !== 'TAR_ENTRY_INFO') failures.push(message);
    },
  });
  const unpacked = new Promise((done) =>
    unpack.on('close', done).on('error', (error) => done(failures.push(String(error)))),
  );
  const stdout = new PassThrough();
  stdout.pipe(unpack as unknown as Writable);
  await script(exec, SEND_FOLDER, [source], { stdout }).finally(() => stdout.end());
  await unpacked;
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
