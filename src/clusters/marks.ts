// The labels and taints that a Cluster asks for. Tender writes them itself: a kubelet may not set every label,
// and its flags are the bidder's to choose.
import { GROUP } from '../kinds/names.ts';
import type { NodePool } from '../kinds/node-pool.ts';
import { unlessExists } from '../store/store.ts';
import { type Taint, taintText, TenantNode } from './kubernetes.ts';
import { AS_TENDER, type TenantView } from './tenant-view.ts';

type Marks = Pick<NodePool, 'nodeLabels' | 'nodeTaints'>;

/** These list which of a node's labels and taints are ours, so that we take off no others. */
const OUR_LABELS = `tender.${GROUP}/labels`;
const OUR_TAINTS = `tender.${GROUP}/taints`;
const PREPARED = `tender.${GROUP}/prepared`;

const idOf = ({ key, effect }: Taint) => `${key}:${effect}`;

/**
 * Makes a node's object before its kubelet can, so that the node is never without its taints.
 * The kubelet takes the object over, and NodeRestriction keeps it from changing them.
 */
export async function prepareNode(view: TenantView, name: string, marks: Marks): Promise<void> {
  const { nodeLabels: labels = {}, nodeTaints: taints = [] } = marks;
  if (Object.keys(labels).length + taints.length === 0) return;
  const annotations = { ...annotationsFor(marks), [PREPARED]: 'true' };
  const node = { metadata: { namespace: '', name, labels, annotations }, spec: { taints } };
  await view.tenant.store.create(TenantNode, node, AS_TENDER).catch(unlessExists);
}

/** The node, unless it is only prepared and its kubelet has yet to report. */
export function ifRegistered(node: TenantNode | undefined): TenantNode | undefined {
  return node?.metadata.annotations?.[PREPARED] && !node.status?.capacity ? undefined : node;
}

/** Brings a node's labels and taints in line with its Cluster's. */
export async function markNode(view: TenantView, name: string, marks: Marks): Promise<void> {
  const cached = view.nodes.get({ namespace: '', name });
  if (cached && patchFor(cached, marks)) await view.editNode(name, (node) => patchFor(node, marks));
}

function annotationsFor({ nodeLabels = {}, nodeTaints = [] }: Marks) {
  return {
    [OUR_LABELS]: Object.keys(nodeLabels).toSorted().join(' '),
    [OUR_TAINTS]: nodeTaints.map(idOf).join(' '),
  };
}

function patchFor({ metadata, spec }: TenantNode, marks: Marks) {
  const { nodeLabels = {}, nodeTaints = [] } = marks;
  const present = spec?.taints ?? [];
  const annotations = annotationsFor(marks);
  const isMarked =
    Object.entries(annotations).every(([key, value]) => (metadata.annotations?.[key] ?? '') === value) &&
    Object.entries(nodeLabels).every(([key, value]) => metadata.labels?.[key] === value) &&
    nodeTaints.every((taint) => present.some((other) => taintText(taint) === taintText(other)));
  if (isMarked) return undefined;

  const listed = (annotation: string) => metadata.annotations?.[annotation]?.match(/\S+/g) ?? [];
  const labels = { ...Object.fromEntries(listed(OUR_LABELS).map((key) => [key, null])), ...nodeLabels };
  const ours = new Set([...listed(OUR_TAINTS), ...nodeTaints.map(idOf)]);
  const taints = [...present.filter((taint) => !ours.has(idOf(taint))), ...nodeTaints];
  return { metadata: { labels, annotations }, spec: { taints } };
}
