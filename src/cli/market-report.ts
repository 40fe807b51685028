import type { DaemonStatus } from '../client/daemon.ts';
import { DEFAULT_WORKSPACE } from '../kinds/names.ts';
import type { Bidder, Requester } from '../kinds/parties.ts';
import { formatDuration } from '../kinds/quantity.ts';
import { columns, counted } from './output.ts';

/** Those of LANs and VPNs. The daemon's own check is too slow to load here. */
const PRIVATE_ADDRESS =
  /^(10|192\.168|172\.(1[6-9]|2\d|3[01])|100\.(6[4-9]|[7-9]\d|1[01]\d|12[0-7]))(\.\d+)+$|^\[f[cd]/;

/** The profile, market and account. A daemon from before an upgrade names none, and is in its local market. */
export function standingLines({
  profiles = ['local'],
  market,
  components,
  replicas = [],
}: DaemonStatus): string[] {
  const did = market?.did ?? components.find(({ kind }) => kind === 'Requester')?.status.did;
  const bidder = market && (components.find(({ kind }) => kind === 'Bidder') as Bidder | undefined);
  return columns([
    ['Profile:', profiles.join(',')],
    ['Market:', market?.pdsUrl ?? 'local, on this host alone'],
    ...(did ? [['Account:', market?.handle ? `${market.handle} (${did})` : did]] : []),
    ...(bidder ? [['Sells:', offerOf(bidder)], ...limitRows(bidder)] : []),
    ...replicas.map(({ name, isThis, leads }, index) => [
      index === 0 ? 'Replicas:' : '',
      `${name}${isThis ? ' (this one)' : ''} ${leads.length > 0 ? `leads ${leads.join(', ')}` : 'stands by'}`,
    ]),
  ]);
}

function offerOf({ spec: { capacity, policy, sharedKernel, suspendParticipation } }: Bidder): string {
  if (suspendParticipation) return 'nothing new, until "tender resume"';
  const { cpus, mem, disk } = capacity;
  const form = sharedKernel === 'Trusted' ? "others may share this host's kernel" : 'others get only VMs';
  return `${counted(cpus, 'CPU')}, ${mem} of memory and ${disk} of disk, by the policy ${policy}; ${form}`;
}

function limitRows({
  spec: { maxConcurrentGuests, maxLifetimeSeconds, perRenter = {} },
}: Bidder): string[][] {
  const { guests, cpus, mem } = perRenter;
  const held = [guests !== undefined && counted(guests, 'guest'), cpus && counted(cpus, 'CPU'), mem].filter(
    Boolean,
  );
  const limits = [
    maxConcurrentGuests !== undefined && `${counted(maxConcurrentGuests, 'guest')} in all`,
    maxLifetimeSeconds && `${formatDuration(maxLifetimeSeconds * 1000)} for one guest`,
    held.length > 0 && `${held.join(', ')} for one renter`,
  ].filter(Boolean);
  return limits.length > 0 ? [['At most:', limits.join('; ')]] : [];
}

export function gatewayLines({ components }: DaemonStatus): string[] {
  const at = (kind: string) => components.find((each) => each.kind === kind)?.status.endpoint;
  const addresses = [at('GatewayAPI'), at('SshServer')].filter(Boolean).join(' and ');
  return addresses ? [`The gateway is at ${addresses}`, 'To admit someone: tender members add WHO'] : [];
}

/** What others have to be able to reach, if anything. */
export function firewallLines({ components }: DaemonStatus): string[] {
  const open = components.flatMap(({ kind, spec, status: { port } }) => {
    if (!port || !spec.serve?.publicHost || /^(127\.|::1$)/.test(spec.serve.host)) return [];
    const { ports } = spec as { ports?: { from: number; to: number } };
    return [`${port} (${kind.toLowerCase()})`, ...(ports ? [`${ports.from}-${ports.to} (members)`] : [])];
  });
  return open.length > 0 ? [`In a firewall, open these TCP ports to your peers: ${open.join(', ')}.`] : [];
}

/** Everything that a person should know of after a change. What they have suspended or deleted is left so, and must not be hidden. */
export function warningLines({ components, market }: DaemonStatus): string[] {
  return components.flatMap(({ kind, metadata, spec, status }) => {
    const name = `${kind.toLowerCase()}/${metadata.name}`;
    const state = metadata.deletionTimestamp ? 'being deleted' : status.ready ? undefined : status.phase;
    if (state) return `warning: ${name} is ${state}. See: tender why ${name} -n ${metadata.namespace}`;
    if (kind !== 'Requester' || metadata.namespace !== DEFAULT_WORKSPACE || !market) return [];
    const { serve, iroh } = spec as Requester['spec'];
    if (!serve?.publicHost || serve.publicUrl || !status.endpoint) return [];
    return directWarnings(new URL(status.endpoint), market.allowedHosts, iroh !== undefined);
  });
}

/** For a home that peers dial at an address of its own. */
function directWarnings({ protocol, hostname, origin }: URL, allowed: string[], hasIroh: boolean): string[] {
  const warnings = [];
  if (PRIVATE_ADDRESS.test(hostname) && !allowed.includes(hostname)) {
    warnings.push(
      `warning: ${hostname} is a private address, so each peer has to run: tender up --allow-host ${hostname}`,
    );
  }
  // Between Tender's own peers, secrets go inside the tunnel.
  if (hasIroh && protocol === 'http:') {
    warnings.push(
      `warning: guests of other implementations fetch their secrets from ${origin} unencrypted. Unless that is on a VPN, set "tls" in config.yaml.`,
    );
  }
  return warnings;
}
