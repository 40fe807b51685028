import { execFile } from 'node:child_process';
import { SECOND } from '../../host/clock.ts';
import { readIfThere } from '../../host/files.ts';
import { type Controller, DAEMON_GROUP, MAX_PROCESSES } from '../common/cgroups.ts';
import { spareUid } from '../common/draw.ts';
import { cgroupFor, hasProgram, type Host, surveyHost, SYSTEM_PATH } from '../common/host.ts';
import type { Finding } from '../driver.ts';
import { checkUplink } from '../fence/check.ts';
import { becomeUser, ENTER_INNER, enterOuter } from './boot.ts';

const REQUIRED = ['unshare', 'mount', 'umount', 'pivot_root', 'setpriv', 'prlimit', 'taskset'];

const OPTIONAL = [
  { program: 'ip', from: 'iproute2', without: 'guests have no loopback network' },
  { program: 'script', from: 'bsdutils', without: 'guests have no terminals' },
  { program: 'hostname', from: 'hostname', without: "guests may keep the host's name" },
];

/** Settings that forbid user namespaces, each with the value that does and one that does not. */
const SWITCHES = [
  { name: 'user.max_user_namespaces', forbids: '0', allows: '15000' },
  { name: 'kernel.unprivileged_userns_clone', forbids: '0', allows: '1' },
  { name: 'kernel.apparmor_restrict_unprivileged_userns', forbids: '1', allows: '0' },
];

export async function checkHost(): Promise<Finding[]> {
  if (process.platform !== 'linux') {
    const fix = 'Rent from a bidder on another host, or run Tender in a Linux VM.';
    return [{ name: 'Linux', status: 'failed', detail: `guests need Linux, not ${process.platform}`, fix }];
  }
  const host = surveyHost();
  const programs = checkPrograms();
  if (programs.status === 'failed') return [programs];
  const [namespaces, network] = await Promise.all([checkNamespaces(host), checkUplink()]);
  return [
    programs,
    namespaces,
    checkLimit(host, 'CPU limit', 'cpu', 'a guest is pinned to its share of the CPUs, but can undo that'),
    checkLimit(host, 'memory limit', 'memory', 'each process is limited, but not their sum or shared memory'),
    checkLimit(
      host,
      'process limit',
      'pids',
      `an rlimit of ${MAX_PROCESSES}, per guest on Linux 5.14 and later`,
    ),
    checkDisk(host),
    // It cannot be probed without user namespaces.
    ...(namespaces.status === 'failed' ? [] : [network]),
  ];
}

/** What lets this host make user namespaces, given a way to read its sysctls. */
export function namespacesFix(sysctl: (name: string) => string | undefined): string {
  const blocking = SWITCHES.find(({ name, forbids }) => sysctl(name) === forbids);
  if (!blocking) {
    return 'In a container, start it with --privileged. Under systemd, remove RestrictNamespaces= from the unit.';
  }
  const setting = `${blocking.name}=${blocking.allows}`;
  return `Run: echo ${setting} | sudo tee /etc/sysctl.d/60-tender.conf && sudo sysctl -w ${setting}`;
}

function checkPrograms(): Finding {
  const name = 'programs';
  const missing = REQUIRED.filter((program) => !hasProgram(program));
  if (missing.length > 0) {
    const fix = 'Install util-linux. On Debian and Ubuntu: sudo apt-get install util-linux mount';
    return {
      name,
      status: 'failed',
      detail: `cannot find ${missing.join(', ')}`,
      fix,
      packages: ['util-linux', 'mount'],
    };
  }
  const lacking = OPTIONAL.filter(({ program }) => !hasProgram(program));
  if (lacking.length === 0)
    return { name, status: 'ok', detail: 'util-linux, ip and hostname are installed' };
  const packages = lacking.map(({ from }) => from);
  return {
    name,
    status: 'partial',
    detail: lacking.map(({ program, without }) => `without ${program}, ${without}`).join('; '),
    fix: `On Debian and Ubuntu: sudo apt-get install ${packages.join(' ')}`,
    packages,
  };
}

/** Enters both layers and mounts something, since AppArmor lets a namespace be made and then denies its use. */
function checkNamespaces(host: Host): Promise<Finding> {
  const name = 'user namespaces';
  const user = becomeUser(host.isRoot ? spareUid('probe') : undefined);
  const [program = '', ...args] = [...enterOuter(host), '--mount-proc', ...user, ...ENTER_INNER, 'true'];
  const options = { cwd: '/', env: { PATH: SYSTEM_PATH }, timeout: 10 * SECOND, killSignal: 9 };
  return new Promise((resolve) => {
    execFile(program, args, options, (error, _stdout, stderr) => {
      if (!error) return resolve({ name, status: 'ok', detail: 'allowed' });
      const detail = `this host forbids user namespaces (${stderr.trim() || (error.code ?? error.signal)})`;
      resolve({ name, status: 'failed', detail, fix: namespacesFix(readSysctl) });
    });
  });
}

function readSysctl(name: string): string | undefined {
  return readIfThere(`/proc/sys/${name.replaceAll('.', '/')}`)?.trim();
}

function checkLimit(host: Host, name: string, controller: Controller, fallback: string): Finding {
  const cgroup = cgroupFor(host, controller);
  if (cgroup) return { name, status: 'ok', detail: `enforced by cgroup v${cgroup.version}` };
  const fix = host.mounts.some(({ type, options }) => type === 'cgroup' && options.includes(controller))
    ? 'Run Tender as root, with /sys/fs/cgroup writable.'
    : `Run Tender in a systemd unit with Delegate=yes and DelegateSubgroup=${DAEMON_GROUP}.`;
  return { name, status: 'partial', detail: fallback, fix };
}

function checkDisk(host: Host): Finding {
  const name = 'disk limit';
  if (host.hasDiskImages)
    return { name, status: 'ok', detail: 'each guest has a sparse filesystem of its own' };
  const fix = 'Run Tender as root, on a host with loop devices and e2fsprogs.';
  return { name, status: 'partial', detail: 'each file is limited, but not their sum', fix };
}
