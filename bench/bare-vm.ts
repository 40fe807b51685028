// The same image, kernel and flags with no Tender in them: sshd listens, and OpenSSH reaches it by a forwarded port.
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { generateSshKey } from '../src/host/ssh-key.ts';
import { cpio } from '../src/machines/images/cpio.ts';
import { ensureImage } from '../src/machines/images/ensure.ts';
import { bareMachine, kernelArguments } from '../src/machines/qemu/arguments.ts';
import { pickAccelerator } from '../src/machines/qemu/probe.ts';
import { findQemu } from '../src/machines/qemu/program.ts';
import { Qmp } from '../src/machines/qemu/qmp.ts';
import { sshCommand } from './floors.ts';
import { run } from './measure.ts';

const INIT = `#!/bin/busybox sh
/bin/busybox mkdir -p /proc /root
/bin/busybox mount -t proc proc /proc
mount -t devtmpfs dev /dev
for module in /modules/*; do insmod $module; done
mount /dev/vda /root
mount -o bind /dev /root/dev
ip link set eth0 up; ip address add 10.0.2.15/24 dev eth0
mkdir -p /root/run/sshd; cp /key /authorized /root/etc/ssh
exec chroot /root /usr/sbin/sshd -De -h /etc/ssh/key -o AuthorizedKeysFile=/etc/ssh/authorized -o UsePAM=no \\
  -o KexAlgorithms=curve25519-sha256
`;

/** Each measure is from QEMU's start until `ssh true` has returned, or for `login` that command alone. */
export async function bareVm(parent: string) {
  const cwd = join(parent, 'bare-vm');
  mkdirSync(cwd);
  const [qemu, image, hostKey, userKey] = [
    await findQemu(),
    await ensureImage('base'),
    generateSshKey(),
    generateSshKey(),
  ];
  const accelerator = await pickAccelerator(qemu, image.kernel);
  const files = [
    { path: 'dev', mode: 0o755 },
    { path: 'init', mode: 0o755, content: INIT },
    { path: 'key', mode: 0o600, content: hostKey.privateKey },
    { path: 'authorized', mode: 0o600, content: `${userKey.type} ${userKey.publicKey}\n` },
  ];
  writeFileSync(join(cwd, 'initrd'), Buffer.concat([readFileSync(image.initrd), cpio(files)]));
  const port = await freePort();
  const login = async () => (await run(sshCommand(cwd, port, hostKey, userKey))).ms;
  const qmp = join(cwd, 'qmp');

  function start(memory: string, disk: string, more: string[]): ChildProcess {
    rmSync(qmp, { force: true });
    const devices = [
      ['-m', '1G', '-object', `memory-backend-${memory},id=m,size=1G`, '-machine', 'memory-backend=m'],
      ['-drive', `if=none,id=d,cache=unsafe,${disk}`, '-device', 'virtio-blk-device,drive=d'],
      ['-netdev', `user,id=n,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:${port}-:22`],
      ['-device', 'virtio-net-device,netdev=n', '-device', 'virtio-rng-device'],
      ['-serial', 'file:/dev/stdout', '-qmp', 'unix:qmp,server=on,wait=off'],
    ].flat();
    // Through `cat`, as QEMU cannot open the socket that Node gives for stdout.
    const argv = [qemu.system, ...bareMachine(accelerator), ...devices, ...more];
    return spawn('sh', ['-c', '"$@" | cat', 'sh', ...argv], {
      cwd,
      detached: true,
      stdio: ['ignore', 'pipe', 'inherit'],
    });
  }

  async function boot(memory: string, disk: string): Promise<ChildProcess> {
    const vm = start(memory, disk, [
      '-kernel',
      image.kernel,
      '-initrd',
      'initrd',
      '-append',
      kernelArguments(accelerator),
    ]);
    let said = '';
    while (vm.stdout && !said.includes('listening')) said += String(await once(vm.stdout, 'data'));
    return vm;
  }

  async function clone(): Promise<ChildProcess> {
    const vm = start('file,mem-path=memory,share=off', 'file=disk,snapshot=on', ['-incoming', 'defer']);
    while (!existsSync(qmp)) await pause(2);
    await Qmp.session(qmp, async (control) => {
      await control.migrate('migrate-incoming', 'exec:cat state');
      await control.run('cont');
    });
    return vm;
  }

  async function timed(
    begin: () => Promise<ChildProcess>,
    measure = login,
  ): Promise<{ whole: number; last: number }> {
    const began = performance.now();
    const vm = await begin();
    try {
      const last = await measure();
      return { whole: performance.now() - began, last };
    } finally {
      process.kill(-(vm.pid as number), 'SIGKILL');
      await once(vm, 'close');
    }
  }

  await run([qemu.img, 'create', '-f', 'qcow2', '-F', 'raw', '-b', image.disk, join(cwd, 'disk')]);
  const template = await boot('file,mem-path=memory,share=on', 'file=disk');
  await login();
  await Qmp.session(qmp, async (control) => {
    await control.run('stop');
    await control.migrate('migrate', 'exec:cat >state');
    await control.run('quit');
  });
  await once(template, 'close');

  return {
    accelerator,
    cold: async () => (await timed(() => boot('ram', `file=${image.disk},format=raw,snapshot=on`))).whole,
    clone: async () => (await timed(clone)).whole,
    login: async () => (await timed(clone, () => login().then(login))).last,
  };
}

async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}
