import { beforeAll, describe } from 'vitest';
import { findProgram } from '../../src/host/programs.ts';
import { firecrackerDriver } from '../../src/machines/firecracker/driver.ts';
import { ensureImage } from '../../src/machines/images/ensure.ts';
import { kvmObstacle } from '../../src/machines/vm/kvm.ts';
import { canMakeInternet } from '../support/internet.ts';
import { networkSuite } from '../support/network-suite.ts';
import { vmSuite } from '../support/vm-suite.ts';

// Not the driver's own check, which would turn a driver that cannot boot a kernel into a skip. Few CI hosts have KVM.
const hasFirecracker = Boolean(process.env.TENDER_FIRECRACKER || findProgram('firecracker'));
const runnable = hasFirecracker && process.getuid?.() === 0 && !kvmObstacle();

describe.runIf(runnable)('the firecracker driver', () => {
  beforeAll(() => ensureImage('base'), 600_000);

  vmSuite(firecrackerDriver);

  describe.runIf(runnable && canMakeInternet())('its network', () => {
    const module = new URL('../../src/machines/firecracker/driver.ts', import.meta.url).href;
    networkSuite({ module, name: 'firecrackerDriver', vital: findProgram('nft'), bootMs: 300_000 });
  });
});
