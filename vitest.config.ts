import { defineConfig } from 'vitest/config';
import { BaseSequencer } from 'vitest/node';

const limits = {
  testTimeout: 30_000,
  hookTimeout: 30_000,
  expect: { poll: { timeout: 15_000, interval: 10 } },
};

const LONG =
  /\/(vms|cluster|replicas|gateway-clusters|images|install|reference-guest|floods|qemu|run|hold|sim|sim-cluster)\.test/;

/** A long file that started last would run on alone, with the other cores idle. */
class LongFirst extends BaseSequencer {
  async sort(files) {
    const rank = ({ moduleId }) => (LONG.test(moduleId) ? 0 : 1);
    return (await super.sort(files)).toSorted((a, b) => rank(a) - rank(b));
  }
}

export default defineConfig({
  test: {
    // Most tests wait on other processes for much of their time.
    maxWorkers: 3,
    sequence: { sequencer: LongFirst },
    projects: [
      { test: { ...limits, name: 'quick', include: ['{src,web}/**/*.test.ts', 'test/*.test.ts'] } },
      { test: { ...limits, name: 'full', include: ['test/full/*.test.ts'], testTimeout: 600_000 } },
      // It has deadlines of its own, for each step.
      { test: { ...limits, name: 'soak', include: ['test/soak/*.test.ts'], testTimeout: 0 } },
      {
        test: {
          ...limits,
          // The same tests again, on kube-apiserver and Vault.
          name: 'scaled',
          include: ['test/{run,hold,infra,library}.test.ts', 'test/full/cluster.test.ts'],
          setupFiles: 'test/support/scaled.ts',
          testTimeout: 600_000,
          expect: { poll: { timeout: 60_000, interval: 10 } },
        },
      },
      {
        test: {
          ...limits,
          // Their signatures are checked in JavaScript, which is slow.
          testTimeout: 120_000,
          expect: { poll: { timeout: 60_000, interval: 10 } },
          name: 'peers',
          include: ['test/peers/*.test.ts'],
          globalSetup: 'test/peers/install.ts',
          // The PLC client would send even loopback requests to a proxy that the environment names.
          env: { no_proxy: '*', npm_config_no_proxy: '*' },
        },
      },
    ],
  },
});
