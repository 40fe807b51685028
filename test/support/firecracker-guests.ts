// What runs behind the stand-in for Firecracker.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { truncateSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { buffer, json } from 'node:stream/consumers';
import { setTimeout } from 'node:timers/promises';
import { connectUnix } from '../../src/host/streams.ts';
import { Mux } from '../../src/machines/mux/mux.ts';
import { bareMachine } from '../../src/machines/qemu/arguments.ts';
import { Qmp } from '../../src/machines/qemu/qmp.ts';
import { connectSerial } from '../../src/machines/qemu/serial.ts';
import { FORGET_TARGET, SERIAL_PORT, WAKE_TARGET } from '../../src/machines/vm-protocol.ts';

/** No kernel, only an agent. It writes its name at the start of its disk, and resets when asked for port 1. */
export function pretendGuest(faults) {
  let disk;
  let refusals = 0;
  const answering = (work) => (stream) =>
    json(stream.iterator({ destroyOnReturn: false }))
      .then(work)
      .then(() => stream.end('true'));
  const leave = (lastWords) => process.stdout.write(`${lastWords}\n`, () => process.exit());
  const targets = {
    provision: answering(() => {}),
    'port 22': (stream) => stream.resume().end(),
    [FORGET_TARGET]: answering(() => {}),
    [WAKE_TARGET]: answering(({ hostname }) => writeFileSync(disk, hostname, { flag: 'r+' })),
    'port 1': () => leave('reboot: Restarting system'),
  };
  createServer((wire) => {
    const mux = new Mux(wire, { side: 'guest', maxIncoming: 8, route: async (target) => targets[target] });
    mux.ready.catch(() => {});
  }).listen('\0agent');

  return {
    boot({ drives }) {
      disk = drives?.path_on_host;
      refusals = 5;
      if (drives && faults.panics) setImmediate(leave, 'Kernel panic - not syncing: on purpose');
      if (!drives && !faults.hangs)
        setImmediate(leave, 'Kernel panic - not syncing: VFS: Unable to mount root fs');
    },
    pause() {},
    resume() {},
    save(config, memory) {
      writeFileSync(memory, Buffer.alloc(2 ** 20), { mode: 0o600 });
      truncateSync(memory, config['machine-config'].mem_size_mib * 2 ** 20);
    },
    load: ({ drives }) => void (disk = drives.path_on_host),
    connect: async () => (refusals-- > 0 ? undefined : connectUnix('\0agent')),
  };
}

/** The real guest, in QEMU, on the tap and the disk that it was told of. A serial port takes the place of vsock. */
export function emulatedGuest({ qemu, kernelArguments }) {
  const run = (command) => Qmp.session('/qmp.sock', (qmp) => qmp.run(command));
  const copy = (from, to) => execFileSync('/bin/cp', ['--sparse=always', '--no-preserve=mode', from, to]);
  let isUp = false;

  async function start(config, more) {
    const { vcpu_count, mem_size_mib } = config['machine-config'];
    const [disk, tap] = [config.drives?.path_on_host, config['network-interfaces']?.host_dev_name];
    const args = [
      ...bareMachine('tcg'),
      ...`-smp ${vcpu_count} -m ${mem_size_mib} -serial stdio -machine memory-backend=ram
        -object memory-backend-file,id=ram,size=${mem_size_mib}M,mem-path=/ram,share=on
        ${disk ? `-drive if=none,id=disk,format=raw,cache=unsafe,file=${disk} -device virtio-blk-device,drive=disk` : ''}
        ${tap ? `-netdev tap,id=net,ifname=${tap},script=no,downscript=no -device virtio-net-device,netdev=net` : ''}
        -chardev socket,id=agent,path=/agent.sock,server=on,wait=off -device virtio-serial-device
        -device virtserialport,chardev=agent,name=${SERIAL_PORT} -device virtio-rng-device
        -qmp unix:/qmp.sock,server=on,wait=off`.split(/\s+/),
      ...more,
    ];
    spawn(qemu, args, { stdio: 'inherit' }).on('exit', () => process.exit());
    while (
      !(await run('query-status').then(
        () => true,
        () => false,
      ))
    )
      await setTimeout(10);
  }

  return {
    async boot(config) {
      const { kernel_image_path, initrd_path, boot_args } = config['boot-source'];
      const initrd = initrd_path ? ['-initrd', initrd_path] : [];
      await start(config, [
        '-kernel',
        kernel_image_path,
        ...initrd,
        '-append',
        `${boot_args} ${kernelArguments}`,
      ]);
      connectSerial('/agent.sock').then(
        (wire) => (isUp = Boolean(wire.destroy())),
        () => {},
      );
    },
    pause: () => run('stop'),
    resume: () => run('cont'),
    async save(_config, memory) {
      const server = createServer().listen('/state.sock');
      const devices = once(server, 'connection').then(([socket]) => buffer(socket));
      await Qmp.session('/qmp.sock', (qmp) => qmp.migrate('migrate', 'unix:/state.sock'));
      copy('/ram', memory);
      return (await devices).toString('base64');
    },
    async load(config, memory, devices) {
      copy(memory, '/ram');
      writeFileSync('/devices', devices, 'base64');
      await start(config, ['-incoming', 'defer']);
      await Qmp.session('/qmp.sock', (qmp) => qmp.migrate('migrate-incoming', 'exec:/bin/cat /devices'));
      isUp = true;
    },
    connect: async () => isUp && connectSerial('/agent.sock'),
  };
}
