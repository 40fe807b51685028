// Stands in for a driver whose VM is behind a tap. Its VM is a network namespace with a tap of its own, and a loop
// that copies frames between the two. It runs `spec.argv` there, and the start returns what that printed.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { shellWords } from '../../src/host/shell.ts';
import { Folder } from '../../src/machines/common/folder.ts';
import { SYSTEM_PATH } from '../../src/machines/common/host.ts';
import { GUEST_NETWORK } from '../../src/machines/fence/rules.ts';
import { RESOLV_CONF } from '../../src/machines/fence/uplink.ts';
import { behindFence, TAP } from '../../src/machines/firecracker/fence.ts';

const { address, prefix, gateway } = GUEST_NETWORK;

/** Opens the tap in its first argument, as descriptor `$2`, and becomes the rest. Node has no ioctl. */
const OPEN_TAP = `use POSIX; ($name, $fd) = splice(@ARGV, 0, 2); open(TAP, "+<", "/dev/net/tun") or die $!;
ioctl(TAP, 0x400454ca, $request = pack("Z16 s x22", $name, 0x1002)) or die $!; dup2(fileno(TAP), $fd); exec @ARGV`;

const COPY = `open(A, "<&=0"); open(B, ">&=1"); syswrite(B, $frame) while sysread(A, $frame, 65536)`;

const BOOT = `ip link set vm up; ip address add ${address}/${prefix} dev vm; ip route add default via ${gateway}
mount --bind resolv.conf /etc/resolv.conf
perl -e ${shellWords(COPY)} <&8 >&9 &
perl -e ${shellWords(COPY)} <&9 >&8 &
"$@"`;

export function tapDriver({ dir }) {
  return {
    async start(spec) {
      const folder = new Folder(dir);
      folder.make();
      folder.write('resolv.conf', RESOLV_CONF);
      const tap = (name, fd) => ['perl', '-e', OPEN_TAP, name, fd];
      const [program, ...args] = [
        ...behindFence(folder, spec, []),
        ...tap(TAP, '8'),
        'unshare',
        '--net',
        '--mount',
        ...tap('vm', '9'),
        'sh',
        '-ec',
        BOOT,
        'sh',
        ...spec.argv,
      ];
      const vm = spawn(program, args, { cwd: dir, env: { PATH: SYSTEM_PATH }, detached: true });
      const [stdout, stderr] = await Promise.all([text(vm.stdout), text(vm.stderr), once(vm, 'exit')]);
      return { stdout, stderr };
    },
  };
}
