import type { LookupAddress } from 'node:dns';
import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import { connect, isIP, type LookupFunction, type Socket } from 'node:net';
import ipaddr from 'ipaddr.js';
import { SECOND } from '../host/clock.ts';
import { codeOf, messageOf, TenderError } from '../host/errors.ts';

const DIAL_TIMEOUT = 10 * SECOND;

export type Resolve = (hostname: string) => Promise<LookupAddress[]>;

export const systemResolve: Resolve = (hostname) => lookup(hostname, { all: true });

/** A URL's host as it is dialled: an IPv6 address has no brackets. */
export function bareHost(url: URL): string {
  return url.hostname.replace(/^\[|\]$/g, '');
}

export function isPublic(address: string): boolean {
  return ipaddr.process(address).range() === 'unicast';
}

/**
 * The `lookup` with which to dial `host`, so that `check` sees every address that may be dialled. A name cannot
 * change its answer in between.
 */
export function checkedLookup(
  host: string,
  resolve: Resolve,
  check: (address: string) => void,
): LookupFunction {
  // Node calls `lookup` for names only.
  if (isIP(host)) check(host);
  return (hostname, options, callback) => {
    resolve(hostname)
      .then((addresses) => {
        for (const { address } of addresses) check(address);
        const [first] = addresses;
        if (!first) throw new Error('the name has no address');
        if (options.all) callback(null, addresses);
        else callback(null, first.address, first.family);
      })
      .catch((error: Error) => callback(error, '', 0));
  };
}

/** A TCP connection to a host that a peer named. Failures are `Blocked` or `Unreachable`. */
export async function dialPublic(
  host: string,
  port: number,
  resolve = systemResolve,
  isOutside: (address: string) => boolean = () => true,
): Promise<Socket> {
  const lookup = checkedLookup(host, resolve, (address) => {
    if (!isPublic(address)) throw new TenderError('Blocked', `${host} is not a public address`);
    if (!isOutside(address))
      throw new TenderError('Blocked', `${host} is IPv6, or on this host's own network`);
  });
  const socket = connect({ host, port, lookup, allowHalfOpen: true });
  try {
    await once(socket, 'connect', { signal: AbortSignal.timeout(DIAL_TIMEOUT) });
    return socket;
  } catch (error) {
    socket.destroy();
    throw unreachable(host, error);
  }
}

export function unreachable(host: string, error: unknown): TenderError {
  if (error instanceof TenderError) return error;
  return new TenderError('Unreachable', `cannot reach ${host}: ${codeOf(error) ?? messageOf(error)}`, {
    cause: error,
  });
}
