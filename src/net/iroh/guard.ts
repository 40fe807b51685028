import { isIP } from 'node:net';
import { TenderError } from '../../host/errors.ts';
import { bareHost, isPublic, type Resolve, systemResolve } from '../guard.ts';

/** Where a ticket says that its endpoint is. */
export interface Paths {
  /** Each is `ip:port`. */
  addresses: string[];
  relayUrl?: string;
}

export interface Rules {
  allowedHosts: readonly string[];
  relays: boolean;
  discovery: boolean;
}

/**
 * Those of a peer's paths that may be dialled. The others are dropped rather than refused, since honest tickets list
 * their host's LAN addresses too. Throws `Blocked` if that leaves no way to the peer.
 */
export async function admitPaths(
  paths: Paths,
  { allowedHosts, relays, discovery }: Rules,
  resolve: Resolve = systemResolve,
): Promise<Paths> {
  const isAllowed = ({ host, hostname }: URL) =>
    allowedHosts.includes(host) || allowedHosts.includes(hostname);

  async function mayRelay(url: URL): Promise<boolean> {
    if (url.username || url.password) return false;
    if (isAllowed(url)) return /^https?:$/.test(url.protocol);
    // iroh looks the name up again. If the answer has changed by then, only the certificate check stops it.
    if (url.protocol !== 'https:') return false;
    const host = bareHost(url);
    const found = isIP(host) ? [{ address: host }] : await resolve(host).catch(() => []);
    return found.length > 0 && found.every(({ address }) => isPublic(address));
  }

  const addresses = paths.addresses.filter((address) => {
    const url = URL.parse(`udp://${address}`);
    return url && (isAllowed(url) || isPublic(bareHost(url)));
  });
  const relay = URL.parse(paths.relayUrl ?? '');
  const relayUrl = relays && relay && (await mayRelay(relay)) ? paths.relayUrl : undefined;
  if (addresses.length > 0 || relayUrl || discovery) return { addresses, relayUrl };

  if (relay && !relays) {
    throw new TenderError('Blocked', 'its iroh ticket has no public address, and relays are off', {
      next: 'Turn them on with: tender up --iroh public (in a Requester, spec.iroh.relays)',
    });
  }
  const host = URL.parse(`udp://${paths.addresses[0] ?? ''}`)?.hostname || relay?.host;
  throw new TenderError('Blocked', 'its iroh ticket has no public address', {
    next: host
      ? `If you trust it, add "${host}" to spec.allowedHosts.`
      : 'Have it looked up, with: tender up --iroh public (in a Requester, spec.iroh.discovery)',
  });
}
