import { beforeAll, describe, expect, test } from 'vitest';
import { ensureImage } from '../../src/machines/images/ensure.ts';
import { qemuDriver } from '../../src/machines/qemu/driver.ts';
import { boots } from '../../src/machines/qemu/probe.ts';
import { findQemu } from '../../src/machines/qemu/program.ts';
import { driverUnderTest } from '../support/driver-suite.ts';
import { canRun, machineSpec } from '../support/guests.ts';
import { vmSuite } from '../support/vm-suite.ts';

describe.runIf(await canRun(qemuDriver))('the qemu driver', () => {
  beforeAll(() => ensureImage('base'), 600_000);

  vmSuite(qemuDriver);

  test('the boot probe passes a kernel that boots, and not one that is late or broken', async () => {
    const [qemu, { kernel, initrd }] = await Promise.all([findQemu(), ensureImage('base')]);
    expect(await boots(qemu, 'tcg', kernel, 120_000)).toBe(true);
    expect(await boots(qemu, 'tcg', kernel, 1)).toBe(false);
    expect(await boots(qemu, 'tcg', initrd)).toBe(false);
  });

  test('a guest that cannot boot says why, and leaves nothing', async () => {
    const { driver } = driverUnderTest(qemuDriver);
    await expect(driver.start(machineSpec({ cpus: 4000 }))).rejects.toMatchObject({
      reason: 'StartFailed',
      message: expect.stringMatching(/CPUs/i),
    });
    expect(await driver.list()).toEqual([]);
  });
});
