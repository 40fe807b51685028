import { isIP, isIPv6 } from 'node:net';
import { networkInterfaces } from 'node:os';
import { TenderError } from '../host/errors.ts';
import { type MarketSettings, placeSettings, type ServiceName } from '../kinds/settings.ts';
import { bareHost } from '../net/guard.ts';
import type { BoundPlace } from './market-file.ts';

type Interfaces = ReturnType<typeof networkInterfaces>;

/** Bridges of containers and VMs, where no peer is. */
const INNER_INTERFACE = /^(docker|br-|veth|virbr|cni|podman|lxcbr|lxdbr|flannel|vmnet|vboxnet)/;

/** A certificate in the vault, and when it was issued, by which a renewal is noticed. */
export interface Certificate {
  path: string;
  issuedAt: string;
}

/** `place` with what the settings say of it. One that is left out stays as it is, and "none" removes one. */
export function changedPlace(
  place: BoundPlace,
  settings: MarketSettings,
  interfaces?: Interfaces,
): BoundPlace {
  const changes = Object.entries(settings).filter(
    ([name, value]) => name in placeSettings.shape && value !== undefined,
  );
  const { bind, ...next }: BoundPlace = Object.fromEntries(
    Object.entries({ ...place, ...Object.fromEntries(changes) }).filter(([, value]) => value !== 'none'),
  );
  if (!next.address) return next;
  const address = hostOf(next.address);
  if (address === '0.0.0.0' || address === '::') {
    throw new TenderError('Invalid', `${next.address} is not an address that a peer can dial`, {
      next: 'Give --address the name or IP address at which your peers reach this host.',
    });
  }
  return { ...next, address, bind: address === place.address ? bind : bindFor(address, interfaces) };
}

/** As a URL spells it, but with no brackets. */
function hostOf(address: string): string {
  const url = `https://${isIPv6(address) ? `[${address}]` : address}`;
  if (URL.canParse(url)) return bareHost(new URL(url));
  throw new TenderError('Invalid', `"${address}" is neither a host name nor an IP address`);
}

/** An address of this host is bound alone, so that a market on a VPN is not open to the LAN as well. */
function bindFor(address: string, interfaces = networkInterfaces()): string {
  if (address === 'localhost') return '127.0.0.1';
  const isOurs = Object.values(interfaces).some((list) => list?.some((each) => each.address === address));
  return isOurs || (isIP(address) && isLoopback(address)) ? address : isIPv6(address) ? '::' : '0.0.0.0';
}

export function isLoopback(host: string): boolean {
  return /^(localhost|127\.[\d.]+|\[?::1\]?)$/.test(host);
}

/** The one IPv4 address at which others can reach this host. */
export function findAddress(interfaces = networkInterfaces()): string {
  const found = Object.entries(interfaces).flatMap(([name, list = []]) =>
    list
      .filter(
        ({ family, internal, address }) => family === 'IPv4' && !internal && !address.startsWith('169.254.'),
      )
      .filter(() => !INNER_INTERFACE.test(name))
      .map(({ address }) => ({ name, address })),
  );
  if (found.length === 1 && found[0]) return found[0].address;
  const listed = found.map(({ name, address }) => `${address} (${name})`).join(', ');
  throw new TenderError(
    'Invalid',
    `this host has ${listed ? `several addresses: ${listed}` : 'no IPv4 address but loopback'}`,
    {
      next: 'Say where members reach it, by adding: --address HOST',
    },
  );
}

/** How a service listens at this place. Every field is named, so that one which no longer applies is removed. */
export function serveAt(
  { address, bind, ports, urls }: BoundPlace,
  service: ServiceName,
  certificate?: Certificate,
) {
  const publicUrl = urls?.[service];
  const isDirect = !publicUrl && address !== undefined;
  const tls = isDirect ? certificate : undefined;
  return {
    serve: {
      host: (isDirect && bind) || '127.0.0.1',
      port: ports?.[service] ?? 0,
      publicHost: isDirect ? address : undefined,
      publicUrl,
      tlsRef: tls && { path: tls.path },
    },
  };
}
