import {
  createReadStream,
  createWriteStream,
  existsSync,
  fstatSync,
  openSync,
  renameSync,
  rmSync,
  statSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import type { Readable, Writable } from 'node:stream';
import type { Manifest } from '../backup/manifest.ts';
import { codeOf, messageOf, TenderError } from '../host/errors.ts';
import { syncFolder } from '../host/files.ts';
import { STOP_SIGNALS } from '../host/signals.ts';
import { badInput } from './failure.ts';
import { counted } from './output.ts';
import { during } from './progress.ts';

/** Shows progress, and turns a signal into a failure of the work, which then clears up after itself. */
export async function interruptible<T>(doing: string, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const stop = new AbortController();
  const abort = () => stop.abort(new TenderError('Interrupted', 'interrupted, and nothing was made'));
  for (const name of STOP_SIGNALS) process.on(name, abort);
  try {
    // Said at once, since no timer runs while a database is copied.
    return await during(doing, ({ step }) => {
      step(doing);
      return work(stop.signal);
    });
  } catch (error) {
    stop.signal.throwIfAborted();
    throw error;
  } finally {
    for (const name of STOP_SIGNALS) process.off(name, abort);
  }
}

export function summaryOf({ takenAt, files }: Manifest): string {
  const clusters = files.filter(({ path }) => path.startsWith('clusters/') && path.endsWith('.db')).length;
  const data = clusters > 0 ? `, with the data of ${counted(clusters, 'cluster')}` : '';
  return `the state of ${takenAt}${data}`;
}

/** What a backup of this home cannot hold. */
export function limitsOf({ files }: Manifest): string[] {
  const has = (name: string) => files.some(({ path }) => path === name);
  return [
    has('store.json') && 'warning: the objects are on a Kubernetes API server, and are not in the backup.',
    has('vault.json') && 'warning: the secrets are on a vault server, and are not in the backup.',
  ].filter((line) => line !== false);
}

/** Writes a backup to the file or folder that a user gave, whole or not at all. For "-" it goes to stdout, and there is no `file`. */
export async function saveBackup(
  given: string,
  { stem, force }: { stem: string; force: boolean },
  write: (open: () => Writable, signal: AbortSignal) => Promise<Manifest>,
): Promise<{ file?: string; manifest: Manifest }> {
  if (given === '-') {
    if (process.stdout.isTTY) throw badInput('a backup is not for a terminal', 'Name a file, or pipe it.');
    // A reader that goes away has no backup, and that must not pass for success.
    process.stdout.on('error', () => {});
    return {
      manifest: await interruptible('writing the backup', (signal) => write(() => process.stdout, signal)),
    };
  }
  const file = targetOf(given, stem, force);
  const draft = `${file}.${process.pid}.new`;
  const fd = create(draft, file);
  try {
    const manifest = await interruptible('writing the backup', (signal) =>
      write(() => createWriteStream(draft, { fd, flush: true }), signal),
    );
    renameSync(draft, file);
    syncFolder(dirname(file));
    return { file, manifest };
  } finally {
    rmSync(draft, { force: true });
  }
}

export function openBackup(file: string, command: string): Readable {
  const next = `Name a file that "tender ${command}" wrote.`;
  if (file === '-') {
    if (process.stdin.isTTY) throw badInput('stdin is a terminal', next);
    return process.stdin;
  }
  try {
    const fd = openSync(file, 'r');
    if (fstatSync(fd).isDirectory()) throw new Error('it is a folder');
    return createReadStream(file, { fd });
  } catch (error) {
    throw badInput(
      `cannot read ${file}: ${codeOf(error) === 'ENOENT' ? 'there is no such file' : messageOf(error)}`,
      next,
    );
  }
}

function targetOf(given: string, stem: string, force: boolean): string {
  const time = new Date().toISOString().replace(/[-:]|\.\d+/g, '');
  const isFolder = given.endsWith('/') || (existsSync(given) && statSync(given).isDirectory());
  const file = isFolder ? join(given, `${stem}-${time}.tar.gz`) : given;
  if (!existsSync(file)) return file;
  if (!statSync(file).isFile())
    throw badInput(`${file} is not a plain file`, 'To write to a pipe or a device, give - and redirect it.');
  if (!force) throw badInput(`${file} is there already`, 'Name another file, or add --force.');
  return file;
}

function create(draft: string, file: string): number {
  try {
    return openSync(draft, 'wx', 0o600);
  } catch (error) {
    const cause =
      codeOf(error) === 'ENOENT' ? 'there is no such folder' : (codeOf(error) ?? messageOf(error));
    throw badInput(`cannot write ${file}: ${cause}`, 'Name a file in a folder that you can write to.');
  }
}
