import { once } from 'node:events';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { expect, onTestFinished, test } from 'vitest';
import { openChannel } from '../../src/machines/channel.ts';
import { bootGuest, machineSpec, MIB } from './guests.ts';
import { scratch } from './scratch.ts';

/** A driver in a folder with an awkward path, whose machines are destroyed when the test ends. */
export function driverUnderTest(makeDriver) {
  const dir = join(scratch(), "a user's home", 'long'.repeat(30), 'machines');
  const driver = makeDriver({ dir });
  onTestFinished(async () => {
    await driver.close?.();
    for (const id of await driver.list()) await driver.destroy(id);
  });
  async function boot(options?) {
    const guest = await bootGuest(driver, options);
    onTestFinished(guest.stop);
    return guest;
  }
  return { dir, driver, boot };
}

/** What every driver must do. `spec` holds what its machines need in order to run until they are destroyed. */
export function lifecycleSuite(makeDriver, { spec: needs = {} } = {}) {
  test('a machine runs from start until destroy, and both can be repeated', async () => {
    const { driver } = driverUnderTest(makeDriver);
    const spec = machineSpec(needs);
    expect(await driver.inspect(spec.id)).toEqual({ state: 'Absent' });
    expect(await driver.list()).toEqual([]);

    await Promise.all([driver.start(spec), driver.start(spec)]);
    expect(await driver.inspect(spec.id)).toEqual({ state: 'Running' });
    expect(await driver.list()).toEqual([spec.id]);
    const stream = (await driver.connect(spec.id)).on('error', () => {});
    const hungUp = new Promise((resolve) => stream.on('end', resolve).on('close', resolve).resume());

    await Promise.all([driver.destroy(spec.id), driver.destroy(spec.id)]);
    await hungUp;
    stream.destroy();
    expect(await driver.inspect(spec.id)).toEqual({ state: 'Absent' });
    expect(await driver.list()).toEqual([]);
    await expect(driver.connect(spec.id)).rejects.toMatchObject({ reason: 'NotRunning' });
  });

  test('several machines start at once', async () => {
    const { driver } = driverUnderTest(makeDriver);
    const specs = Array.from({ length: 6 }, () => machineSpec(needs));
    await Promise.all(specs.map((spec) => driver.start(spec)));
    for (const { id } of specs) expect(await driver.inspect(id)).toEqual({ state: 'Running' });
  });

  test('an id cannot name a path', async () => {
    const { driver } = driverUnderTest(makeDriver);
    await expect(driver.destroy('..')).rejects.toMatchObject({ reason: 'Invalid' });
  });

  test('a machine that is killed from outside, or by a reboot, says so and leaves no process', async () => {
    const { dir, driver } = driverUnderTest(makeDriver);
    const spec = machineSpec(needs);
    await driver.start(spec);
    const file = join(dir, spec.id, 'process.json');
    const record = JSON.parse(readFileSync(file, 'utf8'));
    process.kill(record.pid, 'SIGKILL');
    await expect
      .poll(() => makeDriver({ dir }).inspect(spec.id))
      .toEqual({ state: 'Ended', reason: 'VMMExited' });
    await expect.poll(() => livingMembersOf(record.pid)).toEqual([]);
    await expect(driver.start(spec)).rejects.toMatchObject({ reason: 'MachineEnded' });
    writeFileSync(file, JSON.stringify({ ...record, bootId: 'earlier' }));
    expect(await driver.inspect(spec.id)).toEqual({ state: 'Ended', reason: 'HostRebooted' });
  });
}

function livingMembersOf(group) {
  const member = new RegExp(`\\) [^ZX] \\d+ ${group} `);
  return readdirSync('/proc').filter((pid) => {
    try {
      return member.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
    } catch {
      return false;
    }
  });
}

/** What every driver must do whose machines have an agent. `diskSlack` is how much more than the rented disk may fit. */
export function driverSuite(makeDriver, { diskSlack = 0 } = {}) {
  lifecycleSuite(makeDriver);

  test('the channel closes with its machine', async () => {
    const { driver, boot } = driverUnderTest(makeDriver);
    const { id, channel } = await boot();
    await driver.destroy(id);
    await channel.closed;
    await expect(channel.dial(22)).rejects.toMatchObject({ reason: 'ChannelClosed' });
  });

  test('a new driver adopts a running machine', async () => {
    const { dir, boot } = driverUnderTest(makeDriver);
    const guest = await boot();
    await guest.run('echo kept >note');
    guest.channel.close();

    const successor = makeDriver({ dir });
    await successor.start(machineSpec({ id: guest.id }));
    guest.channel = await openChannel(await successor.connect(guest.id), () => {});
    expect(await guest.stdout('cat note')).toBe('kept');
  });

  test('user data runs once, even when the channel breaks while it does', async () => {
    const { driver } = driverUnderTest(makeDriver);
    const spec = machineSpec();
    const wait = "require('net').connect('/run/tender/control.sock').resume()";
    const setup = { hostname: 'guest', userData: `#!/bin/sh\nnode -e "${wait}"\nexit 3` };
    await driver.start(spec);

    const first = await openChannel(await driver.connect(spec.id), () => first.close());
    await expect(first.provision(setup)).rejects.toMatchObject({ reason: 'ChannelClosed' });
    const second = await openChannel(await driver.connect(spec.id), () => {});
    const report = await second.provision(setup);
    expect(report.warnings).toEqual(['script exited with code 3; its output is in /var/log/user-data.log']);
    expect(await second.provision({ hostname: 'other', userData: '' })).toEqual(report);
  });

  test('cloud-config is applied in order, and what it leaves running does not hold it up', async () => {
    const zipped = gzipSync('written\n').toString('base64');
    const userData = `#cloud-config
hostname: renamed
packages: [git]
runcmd:
  - echo run >>/opt/order
  - [sh, -c, 'echo "$0"; sleep 600 &', it's logged]
write_files:
  - { path: /opt/order, content: "deferred\\n", append: true, defer: true, permissions: '0600' }
  - { path: /opt/order, content: ${zipped}, encoding: gz+b64, append: true }
  - { path: /usr/local/bin/hello, content: "#!/bin/sh\\necho hello", permissions: 0755 }
  - { path: /proc/nowhere }
bootcmd: [echo boot >/opt/order]`;
    const guest = await driverUnderTest(makeDriver).boot({ userData });
    expect(guest.report.warnings).toEqual([
      'ignored packages: this key is not supported',
      'write_files[3] failed: ENOENT',
    ]);
    const seen = await guest.stdout(
      'cat /opt/order /var/log/user-data.log; stat -c %a /opt/order; hello; uname -n',
    );
    expect(seen.split('\n')).toEqual([
      'boot',
      'written',
      'deferred',
      'run',
      "it's logged",
      '600',
      'hello',
      'renamed',
    ]);
  });

  test("a dialled port is on the guest's loopback, and either side can finish first", async () => {
    const guest = await driverUnderTest(makeDriver).boot();
    await expect(guest.channel.dial(80)).rejects.toMatchObject({ reason: 'Refused' });
    const server = guest.run(`node -e "
      const net = require('net'), half = { allowHalfOpen: true };
      net.createServer(half, (s) => { let got = ''; s.on('data', (d) => got += d).on('end', () => s.end(got + '!')) }).listen(80);
      net.createServer(half, (s) => s.end('bye').pipe(process.stdout)).listen(81, () => console.log('up'))"`);
    await expect.poll(() => server.output.stdout).toBe('up\n');

    expect(await text((await guest.channel.dial(80)).end('hi'))).toBe('hi!');
    const stream = await guest.channel.dial(81);
    await once(stream.resume(), 'end');
    stream.end('late');
    await expect.poll(() => server.output.stdout).toBe('up\nlate');
  });

  test('a program in the guest reaches the host through the control socket', async () => {
    const guest = await driverUnderTest(makeDriver).boot({ onCall: (call) => call.pipe(call) });
    const program = "require('net').connect('/run/tender/control.sock').end('echo').pipe(process.stdout)";
    expect(await guest.stdout(`node -e "${program}"`)).toBe('echo');
  });

  test('a guest that kills everything has ended, and is not booted again', async () => {
    const { driver, boot } = driverUnderTest(makeDriver);
    const guest = await boot();
    await guest.run('kill -9 -1');
    await expect.poll(() => driver.inspect(guest.id)).toEqual({ state: 'Ended', reason: 'GuestPoweroff' });
    await expect(driver.start(machineSpec({ id: guest.id }))).rejects.toMatchObject({
      reason: 'MachineEnded',
    });
    await expect(driver.connect(guest.id)).rejects.toMatchObject({ reason: 'NotRunning' });
  });

  test('a memory hog dies, and its guest lives', async () => {
    const guest = await driverUnderTest(makeDriver).boot({ spec: machineSpec({ memBytes: 128 * MIB }) });
    expect((await guest.run('dd if=/dev/zero of=/dev/null bs=400M count=1')).code).not.toBe(0);
    expect(await guest.stdout('echo alive')).toBe('alive');
  });

  test('a file cannot outgrow the disk', async () => {
    const guest = await driverUnderTest(makeDriver).boot({ spec: machineSpec({ diskBytes: 32 * MIB }) });
    const size = Number(await guest.stdout('head -c 64M /dev/zero >/tmp/big; stat -c %s /tmp/big'));
    expect(size).toBeGreaterThan(24 * MIB);
    expect(size).toBeLessThanOrEqual(32 * MIB + diskSlack);
  });
}
