// What makes an image a guest. It is added at boot rather than built in, so that a new Tender needs no new images.
import { dirname } from 'node:path';
import { loadAgent } from '../agent.ts';
import { GUEST_NETWORK } from '../fence/rules.ts';
import { RESOLV_CONF } from '../fence/uplink.ts';
import { cpio } from '../images/cpio.ts';
import { NODE_BIN } from '../node-protocol.ts';
import { AUTHORIZED_KEYS } from '../plan.ts';
import { GUEST_FOLDER, SSHD_GATE } from '../vm-protocol.ts';

const { address, prefix, gateway } = GUEST_NETWORK;

/** The kernel's first process. It leaves systemd to be the second where the image has it, and else busybox. */
const INIT = `#!/bin/busybox sh
set -e
/bin/busybox mkdir -p /proc /dev /root
/bin/busybox mount -t proc proc /proc
mount -t devtmpfs dev /dev
for module in /modules/*; do insmod "$module" || true; done
mount -t ext4 -o noatime,noinit_itable /dev/vda /root
mount -o bind /dev /root/dev
mount -o bind /proc /root/proc
chroot /root /sbin/resize2fs /dev/vda >/dev/null 2>&1
init=/lib/systemd/systemd
if [ -e /root$init ]; then rm /files/etc/inittab /files/usr/local/sbin/*; else init='/bin/busybox init'; fi
rm -f /root/etc/resolv.conf
cp -a /files/. /root
exec switch_root /root $init
`;

/** Under emulation, the first run of V8's compilers in each clone costs more than they save. */
const NODE_FLAGS =
  '--jitless --no-expose-wasm --single-threaded --no-flush-bytecode --no-lazy-feedback-allocation --no-memory-reducer --min-semi-space-size=2';

/** A guest ends with its agent, so being started again is the sign to power off. */
const START = `#!/bin/sh
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
[ -d /run/tender ] && exec busybox reboot -f
set -e
if [ ! -d /run/systemd/system ]; then
  mkdir -p /dev/pts /dev/shm
  mount -t sysfs -o nosuid,nodev,noexec sys /sys
  mount -t cgroup2 -o nosuid,nodev,noexec cgroup /sys/fs/cgroup
  mount -t tmpfs -o nosuid,nodev,mode=755 run /run
  mount -t tmpfs -o nosuid,nodev shm /dev/shm
  mount -t devpts -o gid=5,mode=620 devpts /dev/pts
  ln -s /proc/self/fd /dev/fd
  ln -s fd/0 /dev/stdin; ln -s fd/1 /dev/stdout; ln -s fd/2 /dev/stderr
  echo 'UsePAM no' >>/etc/ssh/sshd_config.d/tender.conf
fi
mkdir -p /run/tender /run/sshd /run/lock
mkdir -p -m 700 /root/.ssh
mkfifo -m 600 ${SSHD_GATE}
cat /proc/sys/kernel/random/uuid >/run/tender/boot_id
mount --bind /run/tender/boot_id /proc/sys/kernel/random/boot_id
ip -batch - <<END
link set lo up
link set eth0 addrgenmode none
link set eth0 up
address add ${address}/${prefix} dev eth0
route add default via ${gateway}
END
if [ -d ${NODE_BIN} ]; then
  modprobe -a overlay tun veth
  echo 1 >/proc/sys/net/ipv4/ip_forward
  nft 'table ip uplink { chain out { type nat hook postrouting priority srcnat; oifname eth0 masquerade; }; }'
fi
echo -1000 >/proc/self/oom_score_adj
exec node ${NODE_FLAGS} ${GUEST_FOLDER}/agent.cjs vm-agent
`;

/** The login of a rehearsal is the guest's own, so that the host needs no ssh client. */
const FORGET = `set -e
key=/etc/ssh/ssh_host_ed25519_key
cp $key.pub ${AUTHORIZED_KEYS}
ssh -F none -i $key -o ProxyCommand='/usr/sbin/sshd -i' -o UserKnownHostsFile=/dev/null -o StrictHostKeyChecking=no \\
  -o Ciphers=aes128-gcm@openssh.com -o BatchMode=yes -o LogLevel=error guest true
rm $key $key.pub ${AUTHORIZED_KEYS}
sed -i /^127.0.1.1/d /etc/hosts
sync
`;

/** Post-quantum key exchange takes a second under emulation. The tunnel's TLS lies around the connection in any case. */
const SSHD = `HostKey /etc/ssh/ssh_host_ed25519_key
KexAlgorithms curve25519-sha256,curve25519-sha256@libssh.org,ecdh-sha2-nistp256
PermitRootLogin prohibit-password
PasswordAuthentication no
AcceptEnv *
SetEnv LANG=C.UTF-8
`;

/** Powering off would only halt a Firecracker guest. A reset ends either monitor. */
const INITTAB = `::respawn:${GUEST_FOLDER}/start
::shutdown:/bin/busybox reboot -f
`;

const UNIT = `[Unit]
Description=Tender's agent
After=basic.target dbus.service systemd-logind.service systemd-user-sessions.service
SuccessAction=reboot-immediate
FailureAction=reboot-immediate

[Service]
ExecStart=${GUEST_FOLDER}/start
KillMode=process
OOMPolicy=continue
TasksMax=infinity
StandardOutput=journal+console
`;

/** The clone has its key before cloud-init runs, and renters log in as root. */
const CLOUD_INIT = `ssh_deletekeys: false
ssh_genkeytypes: [ed25519]
disable_root: false
`;

/** Each stage runs whatever became of those before it. Forks share the imports, which are most of a stage's time. */
const RUN_CLOUD_INIT = `#!/usr/bin/python3
import os, sys
# The journal is filed under the machine's id, which is new.
os.system('systemctl try-restart --no-block systemd-journald')
os.system('rm -f /etc/cloud/cloud-init.disabled /run/cloud-init/disabled; touch /run/cloud-init/enabled')
from cloudinit.cmd.main import main
import jsonschema
failure = 0
for stage in ['init --local', 'init', 'modules --mode=config', 'modules --mode=final']:
    if os.fork() == 0:
        sys.argv = ['cloud-init', *stage.split()]
        sys.exit(main())
    failure = os.waitstatus_to_exitcode(os.wait()[1]) or failure
sys.exit(failure)
`;

/** Debian's Node 18 lacks this function. */
const AGENT_PRELUDE = 'process.getBuiltinModule ??= require;\n';

const script = (content: string) => ({ content, mode: 0o755 });
const text = (content: string) => ({ content, mode: 0o644 });
const applet = (name: string) => script(`#!/bin/sh\nexec busybox ${name} "$@"\n`);

/** A cpio archive to go after the image's own. */
export function bootFiles(): Buffer {
  const inRoot = {
    [`${GUEST_FOLDER}/agent.cjs`]: text(
      `${AGENT_PRELUDE}${loadAgent().files['guest.js']}(require, exports, module);`,
    ),
    [`${GUEST_FOLDER}/start`]: script(START),
    [`${GUEST_FOLDER}/forget`]: text(FORGET),
    [`${GUEST_FOLDER}/cloud-init`]: script(RUN_CLOUD_INIT),
    '/usr/local/bin/tender-guest': script(`#!/bin/sh\nexec /usr/bin/node ${GUEST_FOLDER}/agent.cjs "$@"\n`),
    '/usr/local/sbin/poweroff': applet('poweroff'),
    '/usr/local/sbin/halt': applet('halt'),
    '/usr/local/sbin/reboot': applet('reboot'),
    '/etc/inittab': text(INITTAB),
    '/etc/hosts': text('127.0.0.1 localhost\n::1 localhost\n'),
    '/etc/resolv.conf': text(RESOLV_CONF),
    '/etc/ssh/sshd_config.d/tender.conf': text(SSHD),
    '/etc/cloud/cloud.cfg.d/99-tender.cfg': text(CLOUD_INIT),
    '/etc/systemd/system/tender-agent.service': text(UNIT),
    '/etc/systemd/system/multi-user.target.d/tender.conf': text('[Unit]\nWants=tender-agent.service\n'),
    '/usr/lib/systemd/system-shutdown/tender': script('#!/bin/sh\nexec /bin/busybox reboot -f\n'),
  };
  const files = [
    { path: 'init', ...script(INIT) },
    ...Object.entries(inRoot).map(([path, file]) => ({ path: `files${path}`, ...file })),
  ];
  const folders = new Set(files.flatMap(({ path }) => parentsOf(path)));
  return cpio([...[...folders].map((path) => ({ path, mode: 0o755 })), ...files]);
}

function parentsOf(path: string): string[] {
  const parent = dirname(path);
  return parent === '.' ? [] : [...parentsOf(parent), parent];
}
