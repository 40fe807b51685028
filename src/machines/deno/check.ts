import { hasReason } from '../../host/errors.ts';
import { locateProgram } from '../../host/install/ensure.ts';
import type { Finding } from '../driver.ts';
import { checkHost } from '../namespace/check.ts';

/** What stands in for each cgroup. A sandbox is one process that starts no other, so these hold better than in a guest. */
const FALLBACKS: Record<string, string> = {
  'CPU limit': 'a sandbox is pinned to its share of the CPUs, rounded up to whole ones',
  'memory limit': "a sandbox's memory is measured 50 times a second, so it can briefly go over",
};

export async function checkSandboxes(): Promise<Finding[]> {
  const findings = (await checkHost()).flatMap((finding): Finding[] => {
    const { name, status, detail } = finding;
    // The working directory is a tmpfs on every host.
    if (name === 'disk limit') return [];
    if (name === 'programs' && status !== 'failed')
      return [{ name, status: 'ok', detail: 'util-linux is installed' }];
    if (name === 'guest network' && status !== 'ok') {
      return [
        {
          ...finding,
          status: 'partial',
          detail: `${detail}, so a sandbox that asks for the network does not start`,
        },
      ];
    }
    return [{ ...finding, detail: (status === 'partial' && FALLBACKS[name]) || detail }];
  });
  return [...findings, checkDeno()];
}

function checkDeno(): Finding {
  const name = 'Deno';
  try {
    return { name, status: 'ok', detail: locateProgram('deno') ?? 'will be installed on first need' };
  } catch (error) {
    if (!hasReason(error, 'BadSetting')) throw error;
    return { name, status: 'failed', detail: error.message, fix: error.next };
  }
}
