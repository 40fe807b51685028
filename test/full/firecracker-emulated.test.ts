// The driver against the stand-in for Firecracker, with the real guest behind it in QEMU, on the real tap and fence.
import { mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { cacheDir } from '../../src/host/install/ensure.ts';
import { findProgram } from '../../src/host/programs.ts';
import { ensureImage } from '../../src/machines/images/ensure.ts';
import { installStandIn, standInDriver } from '../support/firecracker.ts';
import { bootGuest, canTest, machineSpec, MIB } from '../support/guests.ts';
import { canMakeInternet, driverOn, FORBIDDEN, INTERNET, makeInternet } from '../support/internet.ts';
import { networkSuite } from '../support/network-suite.ts';
import { scratch } from '../support/scratch.ts';
import { vmSuite } from '../support/vm-suite.ts';

const module = new URL('../support/firecracker.ts', import.meta.url).href;
const qemu = findProgram('qemu-system-x86_64', '/usr/bin');
const missing = ['slirp4netns', 'nft', 'curl'].filter((name) => !findProgram(name));
const runnable = canMakeInternet() && canTest(qemu ? missing : [...missing, 'QEMU']);

describe.runIf(runnable)('the firecracker driver, with an emulated guest', () => {
  const options = {};
  let folder;

  beforeAll(async () => {
    await ensureImage('base');
    // The images are shared, and the stand-in's templates are of no use to anyone else.
    folder = mkdtempSync(join(tmpdir(), 'tender-test-'));
    symlinkSync(join(cacheDir(), 'images'), join(folder, 'images'));
    options.env = { TENDER_CACHE: folder, TENDER_FIRECRACKER: await installStandIn(folder, { qemu }) };
    Object.assign(process.env, options.env);
  }, 600_000);

  afterAll(() => folder && rmSync(folder, { recursive: true }));

  test('a guest reaches the internet and an allowed range, and nothing else, from a home that forbids devices', async () => {
    const { host, stop } = await makeInternet();
    onTestFinished(stop);
    const dir = scratch();
    host.sh(`mount --bind -o nodev,noexec ${dir} ${dir}`);
    const driver = await driverOn(host, { module, name: 'standInDriver', options: { ...options, dir } });
    const spec = machineSpec({ memBytes: 128 * MIB, allow: [`${FORBIDDEN.lanPrivate}/32`] });
    onTestFinished(() => driver.destroy(spec.id));
    const guest = await bootGuest(driver, { spec });
    onTestFinished(guest.stop);

    const urls = ['internet.test', ...Object.values(FORBIDDEN)].map((target) => `http://${target}`);
    const curl = `curl -s --noproxy '*' -m 60 -w '\\n' ${urls.join(' ')} | grep .`;
    const reached = (...addresses) => addresses.map((address) => `reached ${address}`).join('\n');
    expect(host.sh(curl).trim()).toBe(reached(INTERNET, ...Object.values(FORBIDDEN)));
    expect(await guest.stdout(curl)).toBe(reached(INTERNET, FORBIDDEN.lanPrivate));
  });

  // These take minutes, most of which go to testing the guest and the fence once more.
  if (!process.env.TENDER_TEST_ALL_EMULATED) return;
  describe('the shared suites', () => {
    vmSuite(standInDriver);
    describe('its network', () => {
      networkSuite({ module, name: 'standInDriver', options, vital: findProgram('nft'), bootMs: 300_000 });
    });
  });
});
