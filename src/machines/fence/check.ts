import { execFile } from 'node:child_process';
import { closeSync, openSync } from 'node:fs';
import { SECOND } from '../../host/clock.ts';
import { hasProgram, SYSTEM_PATH } from '../common/host.ts';
import type { Finding } from '../driver.ts';
import { nftRules } from './nftables.ts';
import { fenceRules } from './rules.ts';
import { TUN } from './uplink.ts';

const PACKAGES = { slirp4netns: 'slirp4netns', nft: 'nftables', ip: 'iproute2', nsenter: 'util-linux' };

/** Whether this host has what `withUplink` needs. If not, a guest gets no route at all. */
export function canUplink(): boolean {
  return Object.keys(PACKAGES).every(hasProgram) && opensTun();
}

export async function checkUplink(): Promise<Finding> {
  const name = 'guest network';
  if (!canUplink()) return { name, status: 'partial', ...whatIsMissing() };
  const failure = await tryFence();
  if (!failure) return { name, status: 'ok', detail: 'slirp4netns, behind an nftables fence' };
  return {
    name,
    status: 'failed',
    detail: `the network fence cannot be set up (${failure})`,
    fix: 'Run: sudo modprobe -a nf_tables nft_reject_inet. Or remove slirp4netns, to run guests with no network.',
  };
}

function whatIsMissing(): Pick<Finding, 'detail' | 'fix' | 'packages'> {
  const missing = Object.entries(PACKAGES).filter(([program]) => !hasProgram(program));
  const packages = missing.map(([, from]) => from);
  const needs = missing.map(([program]) => program);
  const fixes =
    packages.length > 0 ? [`On Debian and Ubuntu: sudo apt-get install ${packages.join(' ')}`] : [];
  if (!opensTun()) {
    needs.push(`access to ${TUN}`);
    fixes.push(`Run: sudo modprobe tun; sudo chmod 666 ${TUN}. In a container, pass it that device`);
  }
  return {
    detail: `without ${needs.join(' and ')}, guests have no route out`,
    fix: fixes.join('. '),
    ...(packages.length > 0 && { packages }),
  };
}

function opensTun(): boolean {
  try {
    closeSync(openSync(TUN, 'r+'));
    return true;
  } catch {
    return false;
  }
}

/** Loads the rules into a namespace that ends at once. Resolves with what went wrong. */
function tryFence(): Promise<string | undefined> {
  const args = ['--map-root-user', '--net', 'nft', nftRules(fenceRules(), false)];
  const options = { cwd: '/', env: { PATH: SYSTEM_PATH }, timeout: 10 * SECOND, killSignal: 9 };
  return new Promise((resolve) => {
    execFile('unshare', args, options, (error, _stdout, stderr) =>
      resolve(error ? stderr.split('\n', 1)[0] || `nft ended with ${error.code ?? error.signal}` : undefined),
    );
  });
}
