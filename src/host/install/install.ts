import { existsSync } from 'node:fs';
import { chmod, mkdir, mkdtemp, open, readdir, realpath, rename, rm, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { codeOf, messageOf, TenderError } from '../errors.ts';
import { isProgram } from '../programs.ts';
import { type Bundle, type Program, settingOf } from './catalog.ts';
import { condaSource } from './conda.ts';
import { debianSource } from './debian.ts';
import { releaseSource } from './release.ts';
import { type Attempt, run, type Source } from './source.ts';

const DRAFT = '.draft-';
const TIME_LIMIT_MS = 30 * 60_000;

const VERSION_ARGS: Partial<Record<Program, string[]>> = {
  etcdctl: ['version'],
  kubectl: ['version', '--client'],
  'containerd-shim-runc-v2': ['-v'],
};
const LIBRARY_PACKAGES: Partial<Record<string, string>> = { 'libseccomp.so.2': 'libseccomp2' };

/**
 * Makes `folder` hold the bundle's programs, from the first source that works. They are gathered and tried
 * in a draft and appear with one rename, so rivals need no lock: the first to finish wins.
 */
export async function install(bundle: Bundle, folder: string, options: Omit<Attempt, 'work'>): Promise<void> {
  const sources = [condaSource, debianSource, releaseSource].flatMap((source) => source(bundle) ?? []);
  const causes: string[] = [];
  let cure: string | undefined;
  for (const source of sources) {
    options.signal.throwIfAborted();
    const draft = await newDraft(dirname(folder));
    const limit = AbortSignal.timeout(TIME_LIMIT_MS);
    try {
      options.onProgress(`Installing ${bundle.name} from ${source.name}`);
      const signal = AbortSignal.any([options.signal, limit]);
      return await publish(bundle, await gather(bundle, source, { ...options, work: draft, signal }), folder);
    } catch (error) {
      options.signal.throwIfAborted();
      causes.push(`from ${source.name}: ${limit.aborted ? 'it took too long' : messageOf(error)}`);
      if (error instanceof TenderError) cure ??= error.next;
    } finally {
      await rm(draft, { recursive: true, force: true, maxRetries: 5 });
    }
  }
  const why = causes.join('; nor ') || `on ${process.platform} ${process.arch}`;
  const settings = bundle.programs.map(settingOf).join(', ');
  throw new TenderError('InstallFailed', `cannot install ${bundle.name} ${why}`, {
    next: cure ?? `Name programs of your own with ${settings}, or try again with: tender doctor --fix`,
  });
}

async function newDraft(parent: string): Promise<string> {
  try {
    await mkdir(parent, { recursive: true });
    await removeAbandonedDrafts(parent);
    return await mkdtemp(join(parent, DRAFT));
  } catch (cause) {
    throw new TenderError('BadCache', `cannot write in ${parent}: ${codeOf(cause) ?? messageOf(cause)}`, {
      next: 'Set TENDER_CACHE to a folder of your own.',
      cause,
    });
  }
}

/** A process that was killed leaves its draft. Age tells, where a pid could be another container's. */
async function removeAbandonedDrafts(parent: string): Promise<void> {
  for (const name of await readdir(parent)) {
    if (!name.startsWith(DRAFT)) continue;
    const draft = join(parent, name);
    try {
      if (Date.now() - (await stat(draft)).mtimeMs > 2 * TIME_LIMIT_MS) await rm(draft, { recursive: true });
    } catch {
      // A rival removed it first, or it is another user's.
    }
  }
}

/** Takes the programs out of what was fetched and runs each, which proves that they need none of the rest. */
async function gather(bundle: Bundle, source: Source, attempt: Attempt): Promise<string> {
  const [work, gathered] = [join(attempt.work, 'work'), join(attempt.work, 'bin')];
  await Promise.all([mkdir(work), mkdir(gathered)]);
  const folders = await source.fetch({ ...attempt, work });
  for (const program of bundle.programs) {
    const found = folders.map((folder) => join(folder, program)).find((file) => existsSync(file));
    if (!found) throw new TenderError('InstallFailed', `it does not have ${program}`);
    const file = join(gathered, program);
    await rename(await realpath(found), file);
    await chmod(file, 0o755);
    await Promise.all([tryOut(program, file, attempt.signal), flush(file)]);
  }
  return gathered;
}

async function tryOut(program: Program, file: string, signal: AbortSignal): Promise<void> {
  try {
    await run(file, VERSION_ARGS[program] ?? ['--version'], { signal });
  } catch (cause) {
    const library = /loading shared libraries: ([^:]+):/.exec(messageOf(cause))?.[1];
    if (!library) throw new TenderError('InstallFailed', `${program} does not run: ${messageOf(cause)}`);
    const name = LIBRARY_PACKAGES[library] ?? library.replace('.so.', '');
    throw new TenderError('InstallFailed', `${program} needs the library ${library}`, {
      next: `On Debian and Ubuntu, run: sudo apt-get install ${name}`,
    });
  }
}

/** Or a power cut could leave the name with no content. */
async function flush(file: string): Promise<void> {
  const handle = await open(file, 'r');
  await handle.sync().finally(() => handle.close());
}

async function publish({ programs }: Bundle, gathered: string, folder: string): Promise<void> {
  try {
    await rename(gathered, folder);
  } catch (error) {
    if (codeOf(error) !== 'ENOTEMPTY' && codeOf(error) !== 'EEXIST') throw error;
    // A rival came first, or someone deleted a part of the bundle.
    for (const program of programs)
      if (!isProgram(join(folder, program))) await rename(join(gathered, program), join(folder, program));
  }
}
