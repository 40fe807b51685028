import { isIPv4, type Socket } from 'node:net';
import { contains, parseAddress, parseRange } from '../../machines/fence/ranges.ts';
import { fenceRules } from '../../machines/fence/rules.ts';
import { dialPublic, type Resolve, systemResolve } from '../../net/guard.ts';

const resolveIPv4: Resolve = async (name) => (await systemResolve(name)).filter(({ family }) => family === 4);

/**
 * Dials only what a guest's fence would let through. An address that is public may still be the host's own, or a
 * neighbour's behind the same firewall. So may any of IPv6, of which the fence knows nothing.
 */
export function dialFenced(host: string, port: number): Promise<Socket> {
  const denied = fenceRules().deny.map(parseRange);
  return dialPublic(
    host,
    port,
    resolveIPv4,
    (address) => isIPv4(address) && !contains(denied, parseAddress(address)),
  );
}
