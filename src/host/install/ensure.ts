import { existsSync, mkdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { codeOf, messageOf, TenderError } from '../errors.ts';
import { findProgram, isProgram } from '../programs.ts';
import { bundleOf, isCniPlugin, type Program, settingOf } from './catalog.ts';
import { SharedJob, type Waiter } from './shared-job.ts';

export { CNI_PLUGINS, CONTROL_PLANE_PROGRAMS, NODE_PROGRAMS, type Program, PROGRAMS } from './catalog.ts';

/** Plugins are never on PATH, where their plain names may be other programs'. */
const CNI_FOLDERS = ['/opt/cni/bin', '/usr/lib/cni', '/usr/libexec/cni'];

const installs = new Map<string, SharedJob>();

/** Where programs and images are kept, for all homes. */
export function cacheDir(): string {
  const { TENDER_CACHE, XDG_CACHE_HOME } = process.env;
  return resolve(TENDER_CACHE || join(XDG_CACHE_HOME || join(homedir(), '.cache'), 'tender'));
}

/** Makes a folder of the cache, and those above it. Node's recursive mkdir never returns below a folder such as /proc. */
export function makeCacheFolder(path: string): void {
  if (existsSync(path)) return;
  makeCacheFolder(dirname(path));
  try {
    mkdirSync(path);
  } catch (cause) {
    if (codeOf(cause) === 'EEXIST') return;
    throw new TenderError('BadCache', `cannot make ${path}: ${codeOf(cause) ?? messageOf(cause)}`, {
      next: 'Set TENDER_CACHE to a folder of your own, on a disk with room.',
      cause,
    });
  }
}

/** A program's path: by its setting, on PATH, or in the cache. Throws if the setting names no program. */
export function locateProgram(name: Program): string | undefined {
  const setting = settingOf(name);
  const chosen = process.env[setting];
  if (chosen) {
    if (isProgram(chosen)) return resolve(chosen);
    throw new TenderError('BadSetting', `${setting} is ${chosen}, which is not a program`, {
      next: `Set it to the path of ${name}, or run: unset ${setting}`,
    });
  }
  const onHost = isCniPlugin(name) ? CNI_FOLDERS.map((folder) => join(folder, name)) : [findProgram(name)];
  return [...onHost, join(folderOf(name), name)].find((file) => file && isProgram(file));
}

/** A program's path, after installing it if it is missing. Calls for programs of one bundle share an install. */
export async function ensureProgram(name: Program, waiter: Waiter = {}): Promise<string> {
  const found = locateProgram(name);
  if (found) return found;
  waiter.signal?.throwIfAborted();
  const folder = folderOf(name);
  let job = installs.get(folder);
  if (!job?.running) {
    job = new SharedJob(async (options) => {
      makeCacheFolder(dirname(folder));
      const { install } = await import('./install.ts');
      await install(bundleOf(name), folder, options);
    });
    installs.set(folder, job);
  }
  await job.wait(waiter);
  return join(folder, name);
}

function folderOf(name: Program): string {
  return join(cacheDir(), 'programs', `${process.platform}-${process.arch}`, bundleOf(name).name);
}
