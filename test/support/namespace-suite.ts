import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { killDetached } from '../../src/host/detached.ts';
import { findProgram } from '../../src/host/programs.ts';
import { namespaceDriver } from '../../src/machines/namespace/driver.ts';
import { driverSuite, driverUnderTest } from './driver-suite.ts';
import { canTest, machineSpec, MIB } from './guests.ts';
import { scratch } from './scratch.ts';

export async function canRunGuests() {
  const findings = await namespaceDriver({ dir: 'unused' }).check();
  return canTest([
    ...findings.filter(({ status }) => status === 'failed').map(({ detail }) => detail),
    ...['ssh', 'rsync', 'ip', 'script'].filter((program) => !findProgram(program)),
  ]);
}

function read(file) {
  try {
    return readFileSync(file, 'utf8');
  } catch {
    return '';
  }
}

const pidsRunning = (word) =>
  readdirSync('/proc').filter((pid) => read(`/proc/${pid}/cmdline`).includes(word));

/** What the namespace driver must do, as root and as an ordinary user alike. */
export function namespaceSuite() {
  driverSuite(namespaceDriver);
  const setUp = () => driverUnderTest(namespaceDriver);

  test('check reports on each limit, and on the network', async () => {
    const names = (await setUp().driver.check()).map(({ name }) => name);
    expect(names).toEqual([
      'programs',
      'user namespaces',
      'CPU limit',
      'memory limit',
      'process limit',
      'disk limit',
      'guest network',
    ]);
  });

  test('a guest is root of its own world, and sees nothing of the host', async () => {
    const { dir, boot } = setUp();
    const guest = await boot({ spec: machineSpec({ hostname: 'island' }) });
    const facts = {
      'id -u; pwd; uname -n': '0 /root island',
      'ls -A /root /home /usr/local': '/home: /root: .ssh /usr/local: bin',
      [`ls "${dir}" /etc/shadow /sys/class /dev/kvm 2>/dev/null`]: '',
      'tail -qn+3 /proc/net/dev /proc/1/net/dev | cut -d: -f1 | grep -v -e tun -e sit -e eth0': 'lo lo',
      "cat /proc/[0-9]*/environ | tr '\\0' '\\n' | grep -c VITEST": '0',
      'cat /proc/[0-9]*/cmdline | grep -ac vite[s]t': '0',
      'readlink /proc/self/fd/* | grep -v -e ^pipe: -e ^/dev/null -e ^/proc/': '',
      'ls /proc/1/fd/1 /proc/1/root/ 2>/dev/null | grep -c usr': '0',
      'for d in /root /tmp /etc /var /opt /home /usr/local /dev/shm; do touch $d/x || echo $d; done': '',
      'test -w /proc/sys/kernel/core_pattern || echo no': 'no',
      'mount -o remount,bind,rw /usr || unshare -m mount -o remount,bind,rw /usr || echo no': 'no',
      'grep " /usr " /proc/mounts | grep -c " ro,"': '1',
      'echo a | awk "{ print }"': 'a',
    };
    const output = await guest.stdout(Object.keys(facts).join('; echo ---; '));
    const seen = output.split('---').map((answer) => answer.trim().replaceAll(/\s+/g, ' '));
    expect(Object.fromEntries(Object.keys(facts).map((command, at) => [command, seen[at]]))).toEqual(facts);
  });

  test('orphans are reaped, and the number of processes is limited', async () => {
    const guest = await setUp().boot();
    const orphan = await guest.stdout('sleep 600 >/dev/null 2>&1 & echo $!');
    await guest.run(`kill ${orphan}`);
    await expect.poll(() => guest.stdout(`test -e /proc/${orphan} || echo gone`)).toBe('gone');

    const flood = await guest.run(`sh -c 'for i in $(seq 1100); do sleep 600 >/dev/null 2>&1 & done'`);
    expect(flood.stderr).toMatch(/fork/i);
  });

  test('destroy leaves nothing, whatever the guest did to its files', async () => {
    const { dir, driver, boot } = setUp();
    const bystander = scratch();
    writeFileSync(join(bystander, 'file'), '', { mode: 0o400 });
    const guest = await boot();
    const made = await guest.run(`set -e
      ln -s ${bystander} link; mkdir -p locked/in deep; touch locked/in/file
      setsid sh -c 'sleep 600; : ${guest.id}' >/dev/null 2>&1 &
      (cd deep; for i in $(seq 30); do mkdir ${'d'.repeat(200)}; cd d*; done)
      chmod 000 locked/in locked /`);
    expect(made.code).toBe(0);
    const [pid] = pidsRunning(guest.id);
    expect(read(`/proc/${pid}/status`)).toMatch(/^Uid:\s+[1-9]/m);
    const cgroups = JSON.parse(read(join(dir, guest.id, 'cgroups.json')));

    await driver.destroy(guest.id);
    expect(pidsRunning(guest.id)).toEqual([]);
    expect(readdirSync(dir)).toEqual([]);
    expect(cgroups.filter(({ path }) => existsSync(path))).toEqual([]);
    expect(read('/proc/self/mountinfo')).not.toContain(guest.id);
    const loops = readdirSync('/sys/block').map((name) => read(`/sys/block/${name}/loop/backing_file`));
    expect(loops.join()).not.toContain(guest.id);
    expect(statSync(join(bystander, 'file')).mode & 0o777).toBe(0o400);
  });

  test('a guest that is killed from outside, or by a reboot, says so', async () => {
    const { dir, driver, boot } = setUp();
    const guest = await boot();
    const record = join(dir, guest.id, 'process.json');
    process.kill(JSON.parse(read(record)).pid, 'SIGKILL');
    await guest.channel.closed;
    await expect.poll(() => driver.inspect(guest.id)).toEqual({ state: 'Ended', reason: 'VMMExited' });
    await killDetached(record);
    writeFileSync(record, JSON.stringify({ ...JSON.parse(read(record)), bootId: 'earlier' }));
    expect(await driver.inspect(guest.id)).toEqual({ state: 'Ended', reason: 'HostRebooted' });
  });

  test('a start that was cut short is begun again', async () => {
    const { dir, driver } = setUp();
    const spec = machineSpec();
    mkdirSync(join(dir, spec.id, 'root/etc'), { recursive: true });
    expect(await driver.list()).toEqual([spec.id]);
    await driver.start(spec);

    const record = () => JSON.parse(read(join(dir, spec.id, 'process.json')));
    const first = record();
    rmSync(join(dir, spec.id, 'booted'));
    expect(await driver.inspect(spec.id)).toEqual({ state: 'Absent' });
    await driver.start(spec);
    expect(record()).not.toEqual(first);
    expect(read(`/proc/${first.pid}/cmdline`)).toBe('');
  });
}

/** What needs cgroups and disk images, and so root. */
export function limitsSuite() {
  const setUp = () => driverUnderTest(namespaceDriver);

  test('a start that fails says why, and leaves nothing', async () => {
    const { driver } = setUp();
    await expect(driver.start(machineSpec({ diskBytes: 8192 }))).rejects.toMatchObject({
      reason: 'StartFailed',
      message: expect.stringMatching(/small|space/i),
    });
    expect(await driver.list()).toEqual([]);
  });

  test('a guest whose memory no process can give back ends as OOMKilled', async () => {
    const { driver, boot } = setUp();
    const guest = await boot({ spec: machineSpec({ memBytes: 64 * MIB }) });
    await guest.run(`echo 0 >/proc/self/oom_score_adj
      exec unshare -m sh -c 'mount -t tmpfs none /mnt; cat /dev/zero >/mnt/fill'`);
    await expect.poll(() => driver.inspect(guest.id)).toEqual({ state: 'Ended', reason: 'OOMKilled' });
  });

  test('files do not count as memory', async () => {
    const guest = await setUp().boot({ spec: machineSpec({ memBytes: 96 * MIB }) });
    expect((await guest.run('head -c 200M /dev/zero >/tmp/big')).code).toBe(0);
  });

  test('a guest gets its share of CPU and no more', async () => {
    const { boot } = setUp();
    const guest = await boot({ spec: machineSpec({ cpus: 0.25 }) });
    const { stderr } = await guest.run(`TIMEFORMAT=%P; time timeout 0.6 sh -c 'while :; do :; done'`);
    expect(Number(stderr)).toBeLessThan(40);
  });
}

export async function enforcesLimits() {
  const findings = await namespaceDriver({ dir: 'unused' }).check();
  const weak = findings.filter(({ name, status }) => name.endsWith(' limit') && status !== 'ok');
  return canTest(weak.map(({ name }) => `an enforced ${name}`));
}
