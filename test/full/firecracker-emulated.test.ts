// The driver against the stand-in for Firecracker, with the real guest behind it in QEMU, on the real tap and fence.
import { mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe } from 'vitest';
import { cacheDir } from '../../src/host/install/ensure.ts';
import { findProgram } from '../../src/host/programs.ts';
import { ensureImage } from '../../src/machines/images/ensure.ts';
import { installStandIn, standInDriver } from '../support/firecracker.ts';
import { canTest } from '../support/guests.ts';
import { canMakeInternet } from '../support/internet.ts';
import { networkSuite } from '../support/network-suite.ts';
import { vmSuite } from '../support/vm-suite.ts';

const qemu = findProgram('qemu-system-x86_64', '/usr/bin');
const missing = ['slirp4netns', 'nft'].filter((name) => !findProgram(name));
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

  describe('its network', () => {
    const module = new URL('../support/firecracker.ts', import.meta.url).href;
    networkSuite({ module, name: 'standInDriver', options, vital: findProgram('nft'), bootMs: 300_000 });
  });

  // Minutes, of which most would go to testing the guest once more.
  describe.runIf(process.env.TENDER_TEST_ALL_EMULATED)('its VMs', () => vmSuite(standInDriver));
});
