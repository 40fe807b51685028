import { existsSync } from 'node:fs';
import { dirname } from 'node:path';
import { freeDisk } from '../../host/files.ts';
import { MiB } from '../../kinds/quantity.ts';
import { hasProgram } from '../common/host.ts';
import type { Finding } from '../driver.ts';
import { folderOf } from './cache.ts';
import { chooseMode, lackedByUsers, type Mode } from './modes.ts';
import type { ImageName } from './names.ts';
import { RECIPES } from './recipes.ts';
import { KEYRING } from './script.ts';

const PACKAGE_OF = { mmdebstrap: 'mmdebstrap', mke2fs: 'e2fsprogs', setsid: 'util-linux', mount: 'mount' };

export const MAKE_ROOM =
  'Make room, as with "tender prune --all", or set TENDER_CACHE to a folder on another disk.';

/** What a build needs of this host. It can go ahead, in `mode`, if no finding is `failed`. */
export async function surveyTools(image: ImageName): Promise<{ findings: Finding[]; mode?: Mode }> {
  if (process.platform !== 'linux' || process.arch !== 'x64') {
    const detail = `VM images are for Linux on x86_64, and this host is ${process.platform} on ${process.arch}`;
    const fix = 'Use another backend, or rent from a bidder on another host.';
    return { findings: [{ name: 'image tools', status: 'failed', detail, fix }] };
  }
  const mode = await chooseMode();
  const name = 'image builds';
  const builds: Finding =
    'status' in mode ? { name, ...mode } : { name, status: 'ok', detail: mode.detail, ...forOtherUsers() };
  return {
    findings: [checkPrograms(), builds, checkSpace(image)],
    mode: 'status' in mode ? undefined : mode,
  };
}

function forOtherUsers(): Pick<Finding, 'fix' | 'packages'> {
  const packages = process.geteuid?.() === 0 ? lackedByUsers() : [];
  if (packages.length === 0) return {};
  return { fix: `For other users to build: apt-get install ${packages.join(' ')}`, packages };
}

function checkPrograms(): Finding {
  const name = 'image tools';
  const packages = Object.entries(PACKAGE_OF).flatMap(([program, from]) => (hasProgram(program) ? [] : from));
  if (!existsSync(KEYRING)) packages.push('debian-archive-keyring');
  if (packages.length === 0) return { name, status: 'ok', detail: 'mmdebstrap and mke2fs are installed' };
  const fix = `On Debian and Ubuntu: sudo apt-get install ${packages.join(' ')}`;
  return { name, status: 'failed', detail: `this host lacks ${packages.join(', ')}`, fix, packages };
}

function checkSpace(image: ImageName): Finding {
  let folder = folderOf(image);
  while (!existsSync(folder)) folder = dirname(folder);
  const [free, needed] = [Math.floor(freeDisk(folder) / MiB), RECIPES[image].needsBytes / MiB];
  const [name, detail] = ['image space', `a build needs ${needed} MiB, and ${folder} has ${free} MiB free`];
  return free < needed ? { name, status: 'failed', detail, fix: MAKE_ROOM } : { name, status: 'ok', detail };
}
