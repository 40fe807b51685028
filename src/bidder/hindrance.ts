import { bytesOf, MiB } from '../kinds/quantity.ts';
import { backendsOnSale, type BidderOptions } from './context.ts';
import type { Presence } from './presence.ts';
import { DISK_RESERVE } from './verdict.ts';

/** Why a bidder could not bid on any request at all. One that is sold out is not hindered. */
export function hindranceOf(options: BidderOptions, presence: Presence): string | undefined {
  if (presence.failure) return `it cannot write to its repo: ${presence.failure}`;
  const backends = backendsOnSale(options);
  // Sandboxes are on sale unless they are turned off, and are not what a bidder of machines is for.
  const machines = backends.filter(({ name }) => name !== 'deno');
  const needed = machines.length > 0 ? machines : backends;
  if (needed.every(({ fault }) => fault))
    return `no backend works (${needed.map(({ name, fault }) => `${name}: ${fault?.detail}`).join('; ')})`;
  const [free, reserve] = [options.freeDisk(), bytesOf(options.object.spec.diskReserve ?? DISK_RESERVE)];
  if (free >= reserve) return undefined;
  return `its disk has ${Math.floor(free / MiB)}M free, and it keeps ${Math.ceil(reserve / MiB)}M in reserve`;
}
