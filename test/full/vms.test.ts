// VMs as a person uses them.
import { readFileSync, writeFileSync } from 'node:fs';
import { release } from 'node:os';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { cacheDir } from '../../src/host/install/ensure.ts';
import { ensureImage } from '../../src/machines/images/ensure.ts';
import { qemuDriver } from '../../src/machines/qemu/driver.ts';
import { clusterUser, deployment, SERVE_NAME, service } from '../support/cluster.ts';
import { canRun } from '../support/guests.ts';
import { sharedCache } from '../support/kubernetes.ts';
import { scratch } from '../support/scratch.ts';
import { newUser } from '../support/tender.ts';

const SLOW = { timeout: 120_000, interval: 200 };

const NEEDS_CLOUD_INIT = `#cloud-config
users:
  - { name: ada, groups: [adm], shell: /bin/bash }
timezone: Europe/Oslo
write_files:
  - path: /etc/systemd/system/greet.service
    content: |
      [Service]
      Type=oneshot
      User=ada
      ExecStart=/bin/sh -c 'id -un >/home/ada/greeting'
runcmd:
  - [systemctl, start, greet]
`;

describe.runIf(await canRun(qemuDriver))('a VM', () => {
  test('is built, rented, kept through a crash and released by an ordinary user', async () => {
    const user = newUser({ ordinary: true });
    const up = await user.tender('up --backend qemu');
    expect([up.code, up.stderr]).toEqual([0, expect.stringMatching(/Building the base image[^]*Booting/)]);
    const kernel = await user.ok('run -- uname -r');
    expect(kernel).toMatch(/-cloud-amd64\n$/);
    expect(kernel).not.toContain(release());

    await user.ok('run --hold --name kept -- touch note');
    await user.killDaemon();
    expect(await user.ok('ssh kept -- ls note')).toBe('note\n');

    const identity = ['--', 'sh', '-c', 'od -An -N16 -tx1 /dev/urandom; cat /etc/ssh/ssh_host_*.pub'];
    const clones = [await user.ok(['run', ...identity]), await user.ok(['run', ...identity])];
    expect(new Set(clones.flatMap((clone) => clone.trim().split('\n'))).size).toBe(4);
    await user.ok('release kept');
    expect(user.remains()).toEqual([]);
  });

  test('is had on demand beside namespace guests, with secrets, files and a terminal', async () => {
    const user = newUser({ env: sharedCache });
    expect(await user.ok('run -- uname -r')).toBe(`${release()}\n`);
    writeFileSync(join(user.cwd, 'token'), 'hush');
    const script = 'cat /run/token token >out; uname -r; tty';
    const seen = await user.ok([
      ...'run --vm -t --secret /run/token=token --copy . --output out -- sh -c'.split(' '),
      script,
    ]);
    expect(seen).toMatch(/-cloud-amd64\s+\/dev\/pts\/0/);
    expect(readFileSync(join(user.cwd, 'out'), 'utf8')).toBe('hushhush');
  });

  test('is refused with the cause when the cache has no room for its template', async () => {
    const script = `mount -t tmpfs -o size=64m tmpfs "$TENDER_CACHE" && ln -s "$0" "$TENDER_CACHE/images"
      "$@" run --vm -- true; echo $?; "$@" down >&2; ls -A "$TENDER_CACHE/templates"`;
    await ensureImage('base');
    const user = newUser({ env: { TENDER_CACHE: scratch() } });
    const images = join(cacheDir(), 'images');
    const { stdout, stderr } = await user.exec(['unshare', '-rm', 'sh', '-c', script, images, ...user.argv]);
    expect([stdout, stderr]).toEqual(['125\n', expect.stringMatching(/disk is full\n.*tender prune/)]);
  });

  test('stands in for a namespace guest where user namespaces are forbidden', async () => {
    // The limit belongs to this user namespace, and so to nothing but the command.
    const script = `echo 0 >/proc/sys/user/max_user_namespaces
      "$@" run -- uname -r; "$@" down >&2`;
    const user = newUser({ env: sharedCache });
    const asUser = ['unshare', '--map-user=1000', '--map-group=1000', '--keep-caps'];
    const { stdout, stderr } = await user.exec([...asUser, 'sh', '-c', script, 'sh', ...user.argv]);
    expect(stdout, stderr).toMatch(/-cloud-amd64\n$/);
  });

  test('tells its renter how it ended', async () => {
    const user = newUser({ env: sharedCache });
    const reasonOf = async (name) => (await user.json(`get contract ${name}`)).status.reason;
    for (const name of ['off', 'killed']) await user.ok(`run --vm --hold --name ${name}`);
    expect(await user.tender(['ssh', 'off', '--', 'sh', '-c', 'poweroff; sleep 600'])).toMatchObject({
      stderr: expect.stringContaining('shut itself down'),
    });
    await expect.poll(() => reasonOf('off'), SLOW).toBe('GuestPoweroff');

    const { metadata } = (await user.json('get qemuvms')).items.find(
      ({ spec }) => spec.hostname === 'killed',
    );
    const { pid } = JSON.parse(readFileSync(join(user.home, 'qemu', metadata.uid, 'process.json'), 'utf8'));
    process.kill(-pid, 'SIGKILL');
    await expect.poll(() => reasonOf('killed'), SLOW).toBe('GuestLost');
  });

  test('gets the full image when its cloud-config needs cloud-init', async () => {
    const user = newUser({ env: sharedCache });
    writeFileSync(join(user.cwd, 'config.yaml'), NEEDS_CLOUD_INIT);
    const script = 'cat /home/ada/greeting; date +%Z; cloud-init status';
    const { stdout, stderr } = await user.tender([
      ...'run --vm --user-data config.yaml -- sh -c'.split(' '),
      script,
    ]);
    expect(stderr).not.toContain('warning');
    expect(stdout).toMatch(/^ada\nCES?T\nstatus: done\n$/);
  });

  // Emulated, and with half a core, it can take longer to join than a cluster waits by default.
  test('is a node, whose pod has logs, exec, DNS and Services', { timeout: 1_200_000 }, async () => {
    const demo = await clusterUser();
    await demo.create('--idle-hold 1s --vm --join-timeout 15m');
    await demo.apply(service('web'));
    await demo.apply(deployment('web', { script: `echo ready; ${SERVE_NAME}` }));
    await expect.poll(demo.running, { timeout: 900_000, interval: 2000 }).toEqual(['demo-node1']);
    await demo.eventually(() => demo.kubectl('logs deploy/web')).toBe('ready\n');
    expect(await demo.kubectl('exec deploy/web -- uname -r')).toMatch(/-cloud-amd64\n$/);
    expect(await demo.kubectl('exec deploy/web -- wget -qO- web')).toMatch(/^web-/);
    await demo.kubectl('delete deploy web');
    await demo.eventually(demo.rented).toEqual([]);
  });
});

test('a missing QEMU is named, and changes nothing', async () => {
  const user = newUser({ env: { TENDER_QEMU: '/nowhere/qemu' } });
  const { code, stderr } = await user.tender('up --backend qemu');
  expect([code, stderr]).toEqual([
    1,
    expect.stringMatching(/TENDER_QEMU is \/nowhere\/qemu.*unset TENDER_QEMU/s),
  ]);
  expect(await user.ok('run -- echo fine')).toBe('fine\n');
});
