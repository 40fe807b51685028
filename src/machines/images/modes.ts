import { readFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { SECOND } from '../../host/clock.ts';
import { messageOf } from '../../host/errors.ts';
import { run } from '../../host/install/source.ts';
import { hasProgram, SYSTEM_PATH } from '../common/host.ts';
import type { Finding } from '../driver.ts';
import { SUITE } from './script.ts';

/** A way to be root for the length of a build. */
export interface Mode {
  detail: string;
  /** The command under which files can be given any owner, and be removed again. */
  becomeRoot: string[];
  /** The command, inside that one, that keeps the build's mounts and processes to itself. */
  isolate: string[];
  /** For mmdebstrap. */
  flags: string;
}

const ISOLATE = ['unshare', '--mount', '--pid', '--fork', '--kill-child', '--mount-proc'];
const WITHOUT_ROOT = 'without root it needs uidmap and a range in /etc/subuid, or on Debian 12 fakechroot';

const ROOT: Mode = {
  detail: `as root; ${WITHOUT_ROOT}`,
  becomeRoot: [],
  isolate: ISOLATE,
  flags: '--mode=root',
};

/** As in a container, whose root may not mount. */
const CONFINED_ROOT: Mode = { ...ROOT, isolate: [], flags: '--mode=root --skip=chroot/mount' };

/** The namespace that mmdebstrap would make leaves out the user's own id, and so cannot enter a private home. */
export const UNSHARE: Mode = {
  detail: 'in a user namespace',
  becomeRoot: ['unshare', '--map-root-user', '--map-auto'],
  isolate: ISOLATE,
  flags: '--mode=unshare',
};

const FAKECHROOT: Mode = {
  detail: 'under fakechroot',
  becomeRoot: ['fakechroot', 'fakeroot'],
  isolate: [],
  flags: '--mode=fakechroot',
};

/** The best mode that works here, or what would make one work. */
export async function chooseMode(): Promise<Mode | Omit<Finding, 'name'>> {
  if (process.geteuid?.() === 0) return (await faultOf(ROOT)) ? CONFINED_ROOT : ROOT;
  const [hasUidmap, hasRanges] = [hasProgram('newuidmap'), ['subuid', 'subgid'].every(hasRange)];
  const fault = !hasUidmap
    ? 'uidmap is not installed'
    : hasRanges
      ? await faultOf(UNSHARE)
      : 'this user has no range in /etc/subuid and /etc/subgid';
  if (!fault) return UNSHARE;

  const canFake = suitsFakechroot();
  if (canFake && FAKECHROOT.becomeRoot.every(hasProgram)) return FAKECHROOT;
  const detail = `building without root needs a user namespace (${fault}), or fakechroot on Debian 12`;
  const packages = canFake ? ['fakechroot', 'fakeroot'] : hasUidmap ? [] : ['uidmap'];
  const commands = packages.length > 0 ? [`sudo apt-get install ${packages.join(' ')}`] : [];
  if (!canFake && !hasRanges) {
    const range = freeRange();
    commands.push(`sudo usermod --add-subuids ${range} --add-subgids ${range} "$(id -un)"`);
  }
  const fix =
    commands.length > 0
      ? `Run: ${commands.join(' && ')}`
      : 'Allow user namespaces, with util-linux 2.38 or later, or copy images/ from the cache of another host.';
  return { status: 'failed', detail, fix, packages };
}

/** What root can install so that other users can build too. mmdebstrap only recommends these. */
export function lackedByUsers(): string[] {
  const forFaking = suitsFakechroot() ? FAKECHROOT.becomeRoot.filter((name) => !hasProgram(name)) : [];
  return [...(hasProgram('newuidmap') ? [] : ['uidmap']), ...forFaking];
}

/** fakechroot runs the image's programs on the host's C library, so the two must be the same. */
function suitsFakechroot(): boolean {
  return new RegExp(`^VERSION_CODENAME=${SUITE}$`, 'm').test(read('/etc/os-release'));
}

/** Mounts something too, since AppArmor lets a namespace be made and then denies its use. */
function faultOf({ becomeRoot, isolate }: Mode): Promise<string | undefined> {
  const options = { cwd: '/', env: { PATH: SYSTEM_PATH }, signal: AbortSignal.timeout(10 * SECOND) };
  return run('env', [...becomeRoot, ...isolate, 'true'], options).then(() => undefined, messageOf);
}

function rangesIn(file: string): string[][] {
  return read(`/etc/${file}`)
    .split('\n')
    .map((line) => line.split(':'));
}

function hasRange(file: string): boolean {
  try {
    const { username, uid } = userInfo();
    return rangesIn(file).some(
      ([owner, , count]) => (owner === username || owner === String(uid)) && Number(count) >= 65_536,
    );
  } catch {
    // A uid with no name has no range.
    return false;
  }
}

function freeRange(): string {
  const ends = ['subuid', 'subgid']
    .flatMap(rangesIn)
    .map(([, first, count]) => Number(first) + Number(count) || 0);
  const first = Math.max(100_000, ...ends);
  return `${first}-${first + 65_535}`;
}

function read(file: string): string {
  try {
    return readFileSync(file, 'utf8');
  } catch {
    return '';
  }
}
