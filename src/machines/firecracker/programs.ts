import { execFile } from 'node:child_process';
import { realpathSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { SECOND } from '../../host/clock.ts';
import { TenderError } from '../../host/errors.ts';
import { findProgram, isProgram } from '../../host/programs.ts';

/** Debian's kernel finds its devices only by ACPI, which came in 1.8. Until 1.10, vsock was not reset in a clone. */
const OLDEST = { major: 1, minor: 10 };

const INSTALL =
  'Put firecracker and jailer from one release of github.com/firecracker-microvm/firecracker in /usr/local/bin.';

export interface Programs {
  /** With links resolved, as the jailer does before it names the jail after it. */
  firecracker: string;
  jailer: string;
  version: string;
  /** Changes when either is replaced. */
  build: string;
}

const versions = new Map<string, string>();

/** Firecracker by `TENDER_FIRECRACKER` or on PATH, and its jailer. Throws `FirecrackerUnusable`. */
export async function findPrograms(): Promise<Programs> {
  if (process.platform !== 'linux' || process.arch !== 'x64')
    throw unusable('VMs need Linux on x86-64', 'Rent from a bidder on another host.');
  const firecracker = findFirecracker();
  if (process.geteuid?.() !== 0) {
    const next = 'Run Tender as root, or use the qemu backend, which uses KVM without root.';
    throw unusable("Firecracker's jailer needs root", next);
  }
  // A release's archive has the version in both names.
  const beside = join(dirname(firecracker), basename(firecracker).replace('firecracker', 'jailer'));
  const jailer = beside !== firecracker && isProgram(beside) ? beside : findProgram('jailer');
  if (!jailer) throw unusable(`cannot find jailer, beside ${firecracker} or on PATH`);

  const [version, ofJailer] = await Promise.all([
    versionOf(firecracker, 'Firecracker'),
    versionOf(jailer, 'Jailer'),
  ]);
  const [major = 0, minor = 0] = version.split('.').map(Number);
  if (major < OLDEST.major || (major === OLDEST.major && minor < OLDEST.minor))
    throw unusable(
      `${firecracker} is version ${version}, and ${OLDEST.major}.${OLDEST.minor} or later is needed`,
    );
  if (ofJailer !== version)
    throw unusable(`${firecracker} is version ${version}, but ${jailer} is version ${ofJailer}`);
  return { firecracker, jailer, version, build: `${version} ${stampOf(firecracker)} ${stampOf(jailer)}` };
}

function findFirecracker(): string {
  const chosen = process.env.TENDER_FIRECRACKER;
  if (chosen && !isProgram(chosen)) {
    const next = 'Set it to the path of firecracker, or run: unset TENDER_FIRECRACKER';
    throw unusable(`TENDER_FIRECRACKER is ${chosen}, which is not a program`, next);
  }
  const found = chosen || findProgram('firecracker');
  if (!found) throw unusable('cannot find firecracker');
  return realpathSync(found);
}

async function versionOf(program: string, title: string): Promise<string> {
  const stamp = `${title} ${stampOf(program)}`;
  const version =
    versions.get(stamp) ?? new RegExp(`^${title} v(\\d[!-~]*)`).exec(await bannerOf(program))?.[1];
  if (!version) throw unusable(`${program} --version does not say that it is ${title}`);
  versions.set(stamp, version);
  return version;
}

function bannerOf(program: string): Promise<string> {
  return promisify(execFile)(program, ['--version'], { timeout: 10 * SECOND, killSignal: 'SIGKILL' }).then(
    ({ stdout }) => stdout,
    () => '',
  );
}

function stampOf(program: string): string {
  return `${program} ${statSync(program).ctimeMs}`;
}

function unusable(why: string, next = INSTALL): TenderError {
  return new TenderError('FirecrackerUnusable', why, { next });
}
