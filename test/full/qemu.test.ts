import { beforeAll, describe, expect, test } from 'vitest';
import { ensureImage } from '../../src/machines/images/ensure.ts';
import { bareMachine, kernelArguments } from '../../src/machines/qemu/arguments.ts';
import { qemuDriver } from '../../src/machines/qemu/driver.ts';
import { boots, findQemu } from '../../src/machines/qemu/program.ts';
import { driverUnderTest } from '../support/driver-suite.ts';
import { canRun, machineSpec } from '../support/guests.ts';
import { vmSuite } from '../support/vm-suite.ts';

describe.runIf(await canRun(qemuDriver))('the qemu driver', () => {
  beforeAll(() => ensureImage('base'), 600_000);

  vmSuite(qemuDriver);

  test('the boot probe tells a machine that boots from one that hangs', async () => {
    const [qemu, { kernel }] = await Promise.all([findQemu(), ensureImage('base')]);
    const machine = [...bareMachine('tcg'), '-append', kernelArguments('tcg')];
    expect(await boots(qemu, machine, kernel, 120_000)).toBe(true);
    expect(await boots(qemu, [...machine, '-S'], kernel, 200)).toBe(false);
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
