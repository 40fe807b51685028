import { createHash, randomBytes } from 'node:crypto';
import { appendFileSync, existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { release } from 'node:os';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { cacheDir } from '../../src/host/install/ensure.ts';
import { openChannel } from '../../src/machines/channel.ts';
import { driverSuite, driverUnderTest } from './driver-suite.ts';
import { machineSpec, MIB } from './guests.ts';

const SMALL = { memBytes: 128 * MIB };

/** What every driver of VMs must do. */
export function vmSuite(makeDriver) {
  // The image has a little room of its own.
  driverSuite(makeDriver, { diskSlack: 24 * MIB });
  const setUp = () => driverUnderTest(makeDriver);

  test('a guest is root on Debian, on a kernel of its own, with all that it rented', async () => {
    const guest = await setUp().boot({
      spec: machineSpec({ cpus: 2, memBytes: 512 * MIB, diskBytes: 2048 * MIB }),
    });
    const facts = await guest.stdout(`id -u; uname -r; nproc; cat /proc/$PPID/comm
      awk '/MemTotal/ { print $2 }' /proc/meminfo; df -k --output=avail / | tail -1
      dpkg --audit && apt-get check >/dev/null && chown 1234:5678 /opt && echo sound`);
    const [uid, kernel, cpus, server, memory, disk, sound] = facts.split('\n');
    expect({ uid, cpus, server, sound }).toEqual({ uid: '0', cpus: '2', server: 'sshd', sound: 'sound' });
    expect(kernel).toMatch(/-cloud-amd64$/);
    expect(kernel).not.toBe(release());
    expect(Number(memory)).toBeGreaterThanOrEqual(512 * 1024);
    expect(Number(disk)).toBeGreaterThanOrEqual(2048 * 1024);
  });

  test('clones share no randomness, key, id, name or file, and know the time', async () => {
    const { boot } = setUp();
    // User data is the first thing to run, before a login has stirred the generator.
    const userData =
      '#!/bin/sh\nod -An -N16 -tx1 /dev/urandom >/root/first; ls /opt >/root/found; touch /opt/mine';
    const seen = [];
    for (const hostname of ['one', 'two']) {
      const before = Math.floor(Date.now() / 1000);
      const guest = await boot({ spec: machineSpec({ hostname }), userData });
      const facts = await guest.stdout(
        'date +%s; uname -n; cat /root/found /root/first /etc/machine-id /proc/sys/kernel/random/boot_id',
      );
      const [time, name, ...own] = facts.split('\n');
      expect(Number(time)).toBeGreaterThanOrEqual(before - 1);
      expect(Number(time)).toBeLessThanOrEqual(Date.now() / 1000 + 1);
      expect([name, own.length]).toEqual([hostname, 3]);
      seen.push(...own, guest.report.hostKeys[0].publicKey);
    }
    expect(new Set(seen).size).toBe(8);
  });

  test('bytes pass unchanged both ways, also after a caller has left in the middle of a flood', async () => {
    const { driver, boot } = setUp();
    const guest = await boot();
    const flood = guest.run('cat >/dev/null & yes', 'y'.repeat(8 * MIB));
    await expect.poll(() => flood.output.stdout.length).toBeGreaterThan(100_000);
    guest.channel.close();
    await flood;

    guest.channel = await openChannel(await driver.connect(guest.id), () => {});
    const data = randomBytes(MIB).toString('base64');
    const echoed = await guest.run('tee copy; sha256sum <copy >&2', data);
    expect(echoed.stdout === data).toBe(true);
    expect(echoed.stderr).toContain(createHash('sha256').update(data).digest('hex'));
  });

  test.each(['poweroff', 'reboot'])('%s ends a guest', async (command) => {
    const { driver, boot } = setUp();
    const guest = await boot();
    await guest.run(command);
    await expect.poll(() => driver.inspect(guest.id)).toEqual({ state: 'Ended', reason: 'GuestPoweroff' });
  });

  test('a guest whose memory no process can give back ends as OOMKilled', async () => {
    const { driver, boot } = setUp();
    const guest = await boot({ spec: machineSpec(SMALL) });
    void guest.run(
      `echo -1000 >/proc/self/oom_score_adj; mount -t ramfs none /mnt; exec cat /dev/zero >/mnt/fill`,
    );
    await expect
      .poll(() => driver.inspect(guest.id), { timeout: 180_000 })
      .toEqual({ state: 'Ended', reason: 'OOMKilled' });
  });

  test('a fork bomb and a flooded console hurt neither a neighbour nor the host', async () => {
    const { dir, driver, boot } = setUp();
    const [victim, neighbour] = [await boot({ spec: machineSpec(SMALL) }), await boot()];
    await victim.run('head -c 40000 /dev/zero >/dev/console');
    const bomb = victim.run(
      'b() { [ $1 = 4 ] && echo spreading >&2; b $(($1 + 1)) | b $(($1 + 1)) & wait; }; b 0',
    );
    await expect.poll(() => bomb.output.stderr, { timeout: 60_000 }).toContain('spreading');
    expect(await neighbour.stdout('echo unhurt')).toBe('unhurt');
    expect(statSync(join(dir, victim.id, 'console')).size).toBeLessThanOrEqual(16_384);
    await driver.destroy(victim.id);
    expect(await driver.list()).toEqual([neighbour.id]);
  });

  test('a damaged template is made again', async () => {
    const { dir, boot } = setUp();
    const first = await boot({ spec: machineSpec(SMALL) });
    const [key] = /(?<=templates\/)\w{32}/.exec(readFileSync(join(dir, first.id, 'run'), 'utf8'));
    const state = join(cacheDir(), 'templates', key, 'state');
    appendFileSync(state, 'damage');
    const second = await boot({ spec: machineSpec(SMALL) });
    expect(readFileSync(state, 'latin1')).not.toMatch(/damage$/);
    expect([await first.stdout('echo a'), await second.stdout('echo b')]).toEqual(['a', 'b']);
  });

  test('a warm pool hands each guest out once, refills, and leaves nothing', async () => {
    const { dir, driver, boot } = setUp();
    const spares = () => {
      const ids = existsSync(join(dir, '.warm')) ? readdirSync(join(dir, '.warm')) : [];
      return ids.map((id) => join(dir, '.warm', id, 'warm')).filter(existsSync);
    };
    const pidIn = (folder) => JSON.parse(readFileSync(join(folder, 'process.json'), 'utf8')).pid;
    driver.keepWarm(1);

    const keys = [];
    for (const hostname of ['one', 'two']) {
      await expect.poll(spares, { timeout: 60_000 }).toHaveLength(1);
      const pid = pidIn(dirname(spares()[0]));
      const guest = await boot({ spec: machineSpec({ hostname }) });
      expect(pidIn(join(dir, guest.id))).toBe(pid);
      expect(await guest.stdout('uname -n; ls /opt; touch /opt/mine')).toBe(hostname);
      keys.push(guest.report.hostKeys[0].publicKey);
      await driver.destroy(guest.id);
    }
    expect(keys[0]).not.toBe(keys[1]);

    await expect.poll(spares, { timeout: 60_000 }).toHaveLength(1);
    expect(await driver.list()).toEqual([]);
    await driver.close();
    expect(readdirSync(dir)).toEqual([]);
  });
}
