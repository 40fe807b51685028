import { existsSync, lstatSync, readFileSync, readlinkSync } from 'node:fs';
import type { Agent } from '../agent.ts';
import type { Host } from '../common/host.ts';
import type { Mount } from '../common/mount-table.ts';
import type { MachineSpec } from '../driver.ts';
import { RESOLV_CONF } from '../fence/uplink.ts';
import { Tree } from './tree.ts';

export const AGENT = {
  node: '/run/tender/bin/node',
  libraries: '/run/tender/lib',
  files: '/run/tender/agent',
  log: '/var/log/tender-agent.log',
};

const FOLDERS = ['/home', '/mnt', '/opt', '/srv', '/var/lib', '/var/local/bin', '/var/log'];
const DEVICES = ['null', 'zero', 'full', 'random', 'urandom', 'tty'];

/** Programs, and the parts of /etc that they do not work without and that hold no secrets. */
const SHARED = ['/bin', '/sbin', '/lib', '/lib32', '/lib64', '/etc/alternatives', '/etc/ssl/certs'];
const COPIED = ['/etc/ld.so.cache', '/etc/os-release', '/etc/protocols', '/etc/services'];

const LINKS = {
  '/dev/fd': '/proc/self/fd',
  '/dev/stdin': 'fd/0',
  '/dev/stdout': 'fd/1',
  '/dev/stderr': 'fd/2',
  '/dev/ptmx': 'pts/ptmx',
  '/etc/mtab': '/proc/self/mounts',
  '/var/run': '/run',
};

const FILES = {
  '/etc/passwd': `root:x:0:0:root:/root:${existsSync('/bin/bash') ? '/bin/bash' : '/bin/sh'}
nobody:x:65534:65534:nobody:/:/bin/false\n`,
  '/etc/group': 'root:x:0:\nnogroup:x:65534:\n',
  '/etc/hosts': '127.0.0.1 localhost\n::1 localhost\n',
  '/etc/resolv.conf': RESOLV_CONF,
  // By default an older glibc asks DNS first, even for localhost.
  '/etc/nsswitch.conf': 'hosts: files dns\n',
  '/etc/profile': String.raw`[ "$BASH" ] && [ "$PS1" ] && PS1='\u@\h:\w\$ '
for script in /etc/profile.d/*.sh; do [ -r "$script" ] && . "$script"; done
unset script
`,
  [AGENT.log]: '',
};

/**
 * Fills `root`, in the machine's folder, with a guest's first files, and returns what must be mounted on them, in order.
 * With `owner`, the files belong to that uid and gid.
 */
export function buildRoot(
  folder: string,
  spec: MachineSpec,
  host: Host,
  agent: Agent,
  owner?: number,
): Mount[] {
  const tree = new Tree(`${folder}/root`, owner);
  const mounts: Mount[] = [];
  const mount = (source: string, target: string, type: string, options: string) =>
    mounts.push({ source, target, type, options });
  const share = (source: string, target = source) => mount(source, target, 'none', 'rbind,ro,nosuid,nodev');

  for (const path of FOLDERS) tree.folder(path);
  for (const path of ['/tmp', '/var/tmp']) tree.folder(path, 0o1777);
  for (const path of ['/root', '/root/.ssh']) tree.folder(path, 0o700);
  for (const [path, content] of Object.entries(FILES)) tree.file(path, content);
  for (const [path, target] of Object.entries(LINKS)) tree.link(path, target);
  for (const path of COPIED.filter(existsSync)) tree.file(path, readFileSync(path));

  for (const path of ['/usr', ...SHARED.filter(existsSync)]) {
    if (lstatSync(path).isSymbolicLink()) {
      tree.link(path, readlinkSync(path));
      continue;
    }
    share(tree.folder(path));
    // Read-only applies to one mount at a time, not to those below it.
    for (const { point } of host.mounts) if (point.startsWith(`${path}/`)) share(point);
  }
  // The host's is hidden, as its operator may keep anything there.
  if (existsSync('/usr/local')) mount(`./root${tree.folder('/var/local')}`, '/usr/local', 'none', 'bind');
  // Beside the root rather than in it, so that a megabyte is not copied into each disk image.
  const beside = new Tree(`${folder}/agent`, owner);
  for (const [name, content] of Object.entries(agent.files)) beside.file(`/${name}`, content);
  share('./agent', tree.folder(AGENT.files));
  share(agent.node, tree.file(AGENT.node));
  for (const { name, path } of agent.libraries) share(path, tree.file(`${AGENT.libraries}/${name}`));

  for (const name of DEVICES) mount(`/dev/${name}`, tree.file(`/dev/${name}`), 'none', 'bind');
  mount('devpts', tree.folder('/dev/pts'), 'devpts', 'nosuid,noexec,newinstance,ptmxmode=0666,max=128');
  const shmBytes = Math.floor(spec.memBytes / 2);
  mount('shm', tree.folder('/dev/shm'), 'tmpfs', `nosuid,nodev,size=${shmBytes},nr_inodes=16k`);
  mount('proc', tree.folder('/proc'), 'proc', 'nosuid,nodev,noexec');
  return mounts;
}
