import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { findProgram } from '../../src/host/programs.ts';
import { canTest } from './guests.ts';
import { holdNetwork } from './hosts.ts';
import { checkout, newUser, ordinaryIds } from './tender.ts';

const FOLDER = join(checkout, 'test/fixtures/homes');
const archiveOf = (release) => join(FOLDER, `${release}.tar.gz`);

export const RELEASES = readdirSync(FOLDER).map((file) => file.replace('.tar.gz', ''));

export function canOpenHomes() {
  return canTest(['ip', 'unshare', 'nsenter'].filter((program) => !findProgram(program)));
}

/** What the release itself said of its home, and when. */
export function saidBy(release) {
  return JSON.parse(execFileSync('tar', ['-xzOf', archiveOf(release), 'said.json'], { encoding: 'utf8' }));
}

/**
 * An ordinary user who has a copy of what scripts/home-fixture.ts made with that release. With `ageMs`, Tender's
 * clock starts that long after the home was made. With `restored`, the home comes from its backup.
 */
export async function openReleasedHome(release, { ageMs, restored } = {}) {
  const env = ageMs ? shiftedClock(Date.parse(saidBy(release).madeAt) + ageMs - Date.now()) : {};
  const user = newUser({ ordinary: true, wrapper: await privateLoopback(), env });
  execFileSync('tar', ['-xz'], { cwd: user.cwd, ...ordinaryIds(), input: readFileSync(archiveOf(release)) });
  if (restored) await user.ok('restore backup.tar.gz');
  else renameSync(join(user.cwd, 'home'), user.home);
  return user;
}

/** Moves the clock of each Node process that inherits it. OpenSSL's clock, and a guest's, stay as they are. */
function shiftedClock(ms) {
  const code = `const Real = Date; const now = () => Real.now() + ${ms};
    globalThis.Date = new Proxy(Real, {
      construct: (_, args, type) => Reflect.construct(Real, args.length > 0 ? args : [now()], type),
      get: (_, name) => (name === 'now' ? now : Real[name]),
    });`;
  return { NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(code)}` };
}

/**
 * What to put before a command to run it in a network of its own, since a home's services come back at the ports
 * that they had. The system there picks no port that Linux would have given them.
 */
async function privateLoopback() {
  const setUp = `${findProgram('ip')} link set lo up; echo 10000 20000 > /proc/sys/net/ipv4/ip_local_port_range`;
  const pid = await holdNetwork(setUp, ['--map-current-user', '--keep-caps'], { ...ordinaryIds(), cwd: '/' });
  return ['nsenter', `--target=${pid}`, '--user', '--net', '--preserve-credentials'];
}
