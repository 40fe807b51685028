// What a gateway lets each member have, and the words for what is too much.
import * as z from '../host/zod.ts';
import { USUAL_TTL_SECONDS } from './compute-contract.ts';
import { type Explanation, seconds, size } from './fields.ts';
import { bytesOf, formatSeconds, formatSize } from './quantity.ts';

export const quotas = z.strictObject({
  machines: z.int().min(0).default(4).describe("At one time, its clusters' nodes included."),
  cpus: z.int().min(0).default(8),
  mem: size.default('16G'),
  clusters: z.int().min(0).default(1),
  lifetimeSeconds: seconds.default(USUAL_TTL_SECONDS).describe('The longest that one machine is rented for.'),
  objects: z
    .int()
    .min(0)
    .default(200)
    .describe('Contracts, clusters, Infra and their entries. The oldest finished contracts give way.'),
});
export type Quotas = z.output<typeof quotas>;

export const OVER_QUOTA = 'OverQuota';

export const COUNTED = ['machines', 'cpus', 'mem', 'clusters', 'objects'] as const;
export type Counted = (typeof COUNTED)[number];

/** `mem` is in bytes. */
export type Use = Record<Counted, number>;

export const NO_USE: Use = { machines: 0, cpus: 0, mem: 0, clusters: 0, objects: 0 };

const RELEASE = 'Release a machine';
const WORDS: Record<Counted, [noun: string, remedy: string]> = {
  machines: ['machines', RELEASE],
  cpus: ['CPUs', RELEASE],
  mem: ['memory', RELEASE],
  clusters: ['clusters', 'Delete a cluster and wait until it has gone'],
  objects: ['stored objects', 'Delete an Infra or some of its entries'],
};

export function limitOf(limits: Quotas, what: Counted): number {
  return what === 'mem' ? bytesOf(limits.mem) : limits[what];
}

export function useOfMachine({ cpus, mem }: { cpus: number; mem: string | number }): Use {
  return { ...NO_USE, machines: 1, cpus, mem: bytesOf(mem) };
}

export function total(uses: Use[]): Use {
  const sum = { ...NO_USE };
  for (const use of uses) for (const what of COUNTED) sum[what] += use[what];
  return sum;
}

/** The first quota with no room for `more`. What does not grow is never refused, so a lowered quota can be met in steps. */
export function excess(limits: Quotas, used: Use, more: Use): Explanation | undefined {
  const what = COUNTED.find((each) => more[each] > 0 && used[each] + more[each] > limitOf(limits, each));
  if (!what) return undefined;
  const [noun, remedy] = WORDS[what];
  const limit = limitOf(limits, what);
  const show = (amount: number) => (what === 'mem' && amount > 0 ? formatSize(amount) : amount);
  return {
    reason: OVER_QUOTA,
    message: `the quota of ${noun} is ${show(limit)}, with ${show(used[what])} in use, and this needs ${show(more[what])} more`,
    next: `${more[what] > limit ? 'Ask for less' : remedy}, or ask the gateway's operator to raise the quota.`,
  };
}

/** As with a bidder's limit, the default lifetime gives way and one that was asked for does not. */
export function tooLongFor(
  { lifetimeSeconds }: Quotas,
  { ttlSeconds = USUAL_TTL_SECONDS, minTtlSeconds }: { ttlSeconds?: number; minTtlSeconds?: number },
): Explanation | undefined {
  const least = Math.min(ttlSeconds, minTtlSeconds ?? (ttlSeconds === USUAL_TTL_SECONDS ? 1 : ttlSeconds));
  if (least <= lifetimeSeconds) return undefined;
  return {
    reason: OVER_QUOTA,
    message: `the quota of a machine's lifetime is ${formatSeconds(lifetimeSeconds)}, and this asks for ${formatSeconds(least)}`,
    next: "Ask for less, or ask the gateway's operator to raise the quota.",
  };
}
