import { existsSync } from 'node:fs';
import type { DaemonStatus } from '../client/daemon.ts';
import type { Home } from '../host/home.ts';
import type { Bidder } from '../kinds/parties.ts';
import { columns } from './output.ts';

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
    ...(bidder ? [['Sells:', offerOf(bidder)]] : []),
    ...replicas.map(({ name, isThis, leads }, index) => [
      index === 0 ? 'Replicas:' : '',
      `${name}${isThis ? ' (this one)' : ''} ${leads.length > 0 ? `leads ${leads.join(', ')}` : 'stands by'}`,
    ]),
  ]);
}

function offerOf({ spec: { capacity, policy, sharedKernel } }: Bidder): string {
  const { cpus, mem, disk } = capacity;
  const form = sharedKernel === 'Trusted' ? "others may share this host's kernel" : 'others get only VMs';
  return `${cpus} CPU${cpus === 1 ? '' : 's'}, ${mem} of memory and ${disk} of disk, by the policy ${policy}; ${form}`;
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
export function warningLines({ components }: DaemonStatus): string[] {
  return components.flatMap(({ kind, metadata, status }) => {
    const name = `${kind.toLowerCase()}/${metadata.name}`;
    const state = metadata.deletionTimestamp ? 'being deleted' : status.ready ? undefined : status.phase;
    if (state) return `warning: ${name} is ${state}. See: tender why ${name} -n ${metadata.namespace}`;
    if (kind !== 'Requester' || !/^http:\/\/(?!127\.|localhost|\[::1\])/.test(status.endpoint ?? ''))
      return [];
    return `warning: guests fetch their secrets from ${status.endpoint} unencrypted. Unless that is on a VPN, set "tls" in config.yaml.`;
  });
}

/** A home with no `market.json` has never left its local market. */
export function startedLine(home: Home): string {
  return existsSync(home.path('market.json')) ? 'started the daemon' : 'started the local market';
}
