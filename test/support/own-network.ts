import { expect, test } from 'vitest';
import { canMakeHosts } from './hosts.ts';
import { checkout, start } from './tender.ts';

/**
 * Runs the tests of `file` in a network namespace with nothing but loopback. iroh needs that: whatever it is bound to,
 * it looks for a router that will forward a port.
 */
export function inOwnNetwork(file, tests) {
  if (process.env.TENDER_TEST_OWN_NETWORK) return tests();
  test.runIf(canMakeHosts())('the tests pass in a network of their own', async () => {
    const vitest = [process.execPath, 'node_modules/vitest/vitest.mjs', 'run', '--project', 'full', file];
    const { code, stdout, stderr } = await start(
      ['unshare', '--net', 'sh', '-ec', 'ip link set lo up; exec "$@"', 'sh', ...vitest],
      { cwd: checkout, env: { ...process.env, TENDER_TEST_OWN_NETWORK: '1' } },
    );
    expect(code, stdout + stderr).toBe(0);
  });
}
