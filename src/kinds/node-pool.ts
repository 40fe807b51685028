// The part of a Cluster's spec that says which nodes it may have.
import * as z from '../host/zod.ts';
import { USUAL_TTL_SECONDS } from './compute-contract.ts';
import { did, seconds, size } from './fields.ts';
import { labelValue, qualifiedName } from './kind.ts';
import { MAX_NODES } from './node-network.ts';
import { SMALLEST } from './node-resources.ts';
import {
  bytesOf,
  DEFAULT_SIZE,
  formatSeconds,
  formatSize,
  parseSize,
  type Size,
  sizeOf,
} from './quantity.ts';

const KUBELETS_LABEL = /^(beta\.)?kubernetes\.io\/(hostname|os|arch)$/;
const KUBERNETES_TAINT = /^node\.(cloudprovider\.)?kubernetes\.io\//;
const DOMAIN = /^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*\/)?[^/]*$/;
const MAX_MARKS = 64;

/** A key that Kubernetes refused would keep every node from joining. */
const key = qualifiedName.refine(
  (text) => DOMAIN.test(text),
  'what comes before "/" must be a domain, in lower case',
);

const atLeast = (bytes: number, of: string) =>
  size.refine(
    (value) => (parseSize(value) ?? bytes) >= bytes,
    `a node needs at least ${formatSize(bytes)} of ${of}`,
  );

const nodeSize = z.strictObject({
  cpus: z.int().min(SMALLEST.cpus, 'a node needs at least 1 CPU').max(4096, 'a node has up to 4096 CPUs'),
  mem: atLeast(SMALLEST.mem, 'memory'),
  disk: atLeast(SMALLEST.disk, 'disk').default(DEFAULT_SIZE.disk),
});

const taint = z.strictObject({
  key: key.refine(
    (text) => !KUBERNETES_TAINT.test(text),
    "node.kubernetes.io taints are Kubernetes' own: choose another key",
  ),
  value: labelValue.optional(),
  effect: z.enum(['NoSchedule', 'PreferNoSchedule', 'NoExecute']),
});

export const nodePool = {
  minNodes: z.int().min(0).max(MAX_NODES).default(0).describe('Kept even with no pods.'),
  maxNodes: z.int().min(0).max(MAX_NODES).default(10),
  maxCpus: z.int().min(SMALLEST.cpus).optional().describe('Of all its nodes together.'),
  maxMem: atLeast(SMALLEST.mem, 'memory').optional().describe('Of all its nodes together.'),
  nodeSizes: z
    .array(nodeSize)
    .max(32)
    .optional()
    .describe('Rent only these. Default: whatever its pods need.'),
  nodeLabels: z
    .record(
      key.refine(
        (text) => !KUBELETS_LABEL.test(text),
        'the kubelet sets the hostname, OS and architecture: choose another key',
      ),
      labelValue,
    )
    .refine((labels) => Object.keys(labels).length <= MAX_MARKS, `give up to ${MAX_MARKS} labels`)
    .optional()
    .describe('On every node, from before it takes a pod.'),
  nodeTaints: z.array(taint).max(MAX_MARKS).optional().describe('On every node, from before it takes a pod.'),
  bidderDids: z.array(did).max(256).optional().describe('Rent only from these bidders.'),
  denyBidderDids: z.array(did).max(256).optional().describe('Never rent from these bidders.'),
  nodeTtlSeconds: seconds
    .min(60, 'a node needs a minute at least: give a longer time')
    .optional()
    .describe(
      `How long each node is rented for. Default: it is renewed while it is needed and its bidder allows, or lasts ${formatSeconds(USUAL_TTL_SECONDS)} if that takes no renewals.`,
    ),
  replaceBeforeSeconds: seconds
    .default(900)
    .describe(
      'How long before its contract ends a node is replaced, but no sooner than half way through it.',
    ),
  consolidate: z.boolean().default(true).describe('Drain an underused node whose pods fit on the others.'),
  consolidateAfterSeconds: z
    .int()
    .min(0)
    .max(86_400)
    .default(300)
    .describe('How long that must have been so.'),
  underusedPercent: z
    .int()
    .min(1)
    .max(100)
    .default(50)
    .describe('A node is underused while its pods request less than this much of its CPU and of its memory.'),
  maxDraining: z.int().min(1).max(MAX_NODES).default(1).describe('How many nodes may be drained at once.'),
};
export type NodePool = z.output<z.ZodObject<typeof nodePool>>;

const schema = z.object(nodePool);

export const usualPool = (): NodePool => schema.parse({});

/** For `.check()`: refuses settings that cannot all be met. */
export const isConsistent: z.core.CheckFn<NodePool> = ({ value: pool, issues }) => {
  // A size that is no size cannot be compared.
  if (issues.length > 0) return;
  const refuse = (message: string, ...path: [keyof NodePool, number?]) =>
    issues.push({ code: 'custom', input: pool[path[0]], path: path as PropertyKey[], message });
  const { minNodes, maxNodes, maxCpus = Infinity, maxMem, bidderDids = [], nodeTaints = [] } = pool;
  const limitPassedBy = (count: number, { cpus, mem }: Size) =>
    (count * cpus > maxCpus && `maxCpus (${maxCpus})`) ||
    (maxMem !== undefined && count * mem > bytesOf(maxMem) && `maxMem (${maxMem})`);

  const sizes = pool.nodeSizes?.map(sizeOf) ?? [];
  for (const [index, each] of sizes.entries()) {
    const limit = limitPassedBy(1, each);
    if (limit)
      refuse(
        `a node of ${each.cpus} CPU and ${formatSize(each.mem)} is more than ${limit}: remove it, or raise the limit`,
        'nodeSizes',
        index,
      );
  }

  const limits = (sizes.length > 0 ? sizes : [SMALLEST]).map((each) => limitPassedBy(minNodes, each));
  if (minNodes > maxNodes)
    refuse(`${minNodes} is more than maxNodes (${maxNodes}): lower it, or raise the limit`, 'minNodes');
  else if (minNodes > 1 && limits.every(Boolean))
    refuse(
      `${minNodes} of the smallest nodes are more than ${limits[0]}: lower it, or raise the limit`,
      'minNodes',
    );

  for (const [index, bidder] of bidderDids.entries())
    if (pool.denyBidderDids?.includes(bidder))
      refuse(`${bidder} is also denied: take it off one of the lists`, 'bidderDids', index);
  for (const [index, each] of nodeTaints.entries())
    if (nodeTaints.findIndex((other) => other.key === each.key && other.effect === each.effect) < index)
      refuse(`${each.key}:${each.effect} is in this list already: give it once`, 'nodeTaints', index);
};

/** What is wrong with these fields, for a client to say before it does anything else. */
export function faultsOf(pool: Partial<NodePool>): { field: string; message: string }[] {
  const { error } = schema.check(isConsistent).safeParse(pool);
  return (error?.issues ?? []).map((issue) => ({
    field: String(issue.path[0]),
    message: (issue.code === 'invalid_key' && issue.issues[0]?.message) || issue.message,
  }));
}
