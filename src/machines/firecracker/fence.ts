import { execFile } from 'node:child_process';
import { closeSync, fstatSync, openSync, statSync } from 'node:fs';
import { promisify } from 'node:util';
import { MINUTE } from '../../host/clock.ts';
import { spareUid } from '../common/draw.ts';
import type { Folder } from '../common/folder.ts';
import { SYSTEM_PATH } from '../common/host.ts';
import type { Finding, MachineSpec } from '../driver.ts';
import { checkUplink } from '../fence/check.ts';
import { nftRules } from '../fence/nftables.ts';
import { fenceRules, GUEST_NETWORK } from '../fence/rules.ts';
import { withUplink } from '../fence/uplink.ts';

export const TAP = 'tap0';

/** A clone remembers its template's gateway, so every tap has the same address. */
const TAP_MAC = '52:55:0a:00:02:02';

/** A namespace guest can do without an uplink, but a VM cannot. */
export async function checkNetwork(): Promise<Finding> {
  const finding = await checkUplink();
  if (finding.status === 'ok') return finding;
  if (finding.status === 'partial') return { ...finding, status: 'failed' };
  return { ...finding, fix: 'Run: sudo modprobe -a nf_tables nft_reject_inet nft_masq' };
}

/** What to put before a command, so that it starts beside the VM's tap once that is fenced, or never. */
export function behindFence(folder: Folder, spec: MachineSpec, cgroupEntries: string[]): string[] {
  const uplink = withUplink(folder, spec, { cgroupEntries, forwards: true });
  return [...uplink, 'sh', '-ec', tapScript(spareUid(spec.id)), 'sh'];
}

/** The VM takes the tap for both its gateway and its resolver, which are really beyond the uplink. */
function tapScript(uid: number): string {
  return `ip tuntap add ${TAP} mode tap user ${uid}
ip link set ${TAP} address ${TAP_MAC} up
ip route add ${GUEST_NETWORK.address} dev ${TAP}
echo 1 >/proc/sys/net/ipv4/ip_forward
echo 1 >/proc/sys/net/ipv4/conf/${TAP}/proxy_arp
echo 0 >/proc/sys/net/ipv4/neigh/${TAP}/proxy_delay
exec "$@"`;
}

/** Replaces the ranges that a running VM may reach, in one transaction. */
export async function refence(folder: Folder, allow: string[]): Promise<void> {
  const rules = nftRules(fenceRules(allow), true);
  if (rules === folder.read('fence.nft')) return;
  // The chain that the rules leave empty is the uplink's, which has noted there what the host has gained.
  const flushes = [...rules.matchAll(/chain (\w+) \{(?! \})/g)].map(
    ([, name]) => `flush chain inet fence ${name}\n`,
  );
  const namespace = openNamespace(folder);
  try {
    const args = [`--net=/proc/${process.pid}/fd/${namespace}`, 'nft', flushes.join('') + rules];
    await promisify(execFile)('nsenter', args, { env: { PATH: SYSTEM_PATH }, timeout: MINUTE });
  } catch (cause) {
    const complaint = (cause as { stderr?: string }).stderr?.split('\n', 1)[0];
    throw new Error(`its fence could not be changed: ${complaint || 'nft failed'}`, { cause });
  } finally {
    closeSync(namespace);
  }
  folder.write('fence.nft', rules);
}

/** Checked once it is open: by then the pid may be another's, and the namespace the host's. */
function openNamespace(folder: Folder): number {
  const { pid } = JSON.parse(folder.read('process.json') ?? '{}') as { pid?: number };
  const namespace = openSync(`/proc/${pid}/ns/net`, 'r');
  const isOurs = fstatSync(namespace).ino === statSync('/proc/self/ns/net').ino;
  if (!isOurs && folder.isRunning()) return namespace;
  closeSync(namespace);
  throw new Error('its network is gone');
}
