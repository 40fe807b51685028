import { execFile } from 'node:child_process';
import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { promisify } from 'node:util';
import { SECOND } from '../../host/clock.ts';
import { TenderError } from '../../host/errors.ts';
import { findProgram, isProgram } from '../../host/programs.ts';

export const QEMU_PACKAGES = ['qemu-system-x86', 'qemu-utils'];

const PROBE_DEADLINE = 10 * SECOND;

export interface Qemu {
  system: string;
  img: string;
  /** Major and minor, as in 7.2. */
  version: number;
  /** Changes when QEMU is upgraded. */
  build: string;
}

const versions = new Map<string, number>();

/** By `TENDER_QEMU`, or on PATH. Throws `QemuMissing`. */
export async function findQemu(): Promise<Qemu> {
  const chosen = process.env.TENDER_QEMU;
  if (chosen && !isProgram(chosen)) {
    throw new TenderError('QemuMissing', `TENDER_QEMU is ${chosen}, which is not a program`, {
      next: 'Set it to the path of qemu-system-x86_64, or run: unset TENDER_QEMU',
    });
  }
  const [system, img] = [
    chosen ? resolve(chosen) : findProgram('qemu-system-x86_64'),
    findProgram('qemu-img'),
  ];
  const next = `On Debian and Ubuntu: sudo apt-get install --no-install-recommends ${QEMU_PACKAGES.join(' ')}`;
  if (!system || !img)
    throw new TenderError('QemuMissing', `cannot find ${system ? 'qemu-img' : 'qemu-system-x86_64'}`, {
      next,
    });
  const build = `${system} ${statSync(system).mtimeMs}`;
  const version = versions.get(build) ?? versionIn(await outputOf(system, ['--version']));
  if (!(version >= 6.2)) throw new TenderError('QemuMissing', `${system} is not QEMU 6.2 or later`, { next });
  versions.set(build, version);
  return { system, img, version, build };
}

function versionIn(banner: string): number {
  return Number(/QEMU emulator version (\d+\.\d)/.exec(banner)?.[1]);
}

/** Nothing, if it fails or takes too long. The limit holds even if we are killed meanwhile. */
export async function outputOf(program: string, args: string[], timeout = PROBE_DEADLINE): Promise<string> {
  const running = promisify(execFile)('timeout', ['--signal=KILL', `${timeout / SECOND}`, program, ...args]);
  running.child.stdin?.end();
  return (await running.catch(() => undefined))?.stdout ?? '';
}
