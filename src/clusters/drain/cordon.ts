import { GROUP } from '../../kinds/names.ts';
import type { Taint, TenantNode } from '../kubernetes.ts';
import type { TenantView } from '../tenant-view.ts';

/** Tells our cordon from an administrator's, so that one which a crash left behind can be lifted. */
const MARK = `tender.${GROUP}/cordoned`;
/** A DaemonSet ignores a cordon, and would make its pod again. */
const LEAVING: Taint = { key: `tender.${GROUP}/leaving`, effect: 'NoSchedule' };
/** Kubernetes keeps this on a node for as long as it is cordoned. */
const UNSCHEDULABLE = 'node.kubernetes.io/unschedulable';

const isCordonedByUs = ({ metadata }: TenantNode) => metadata.annotations?.[MARK] !== undefined;
const isLeaving = ({ spec }: TenantNode) => spec?.taints?.some(({ key }) => key === LEAVING.key) ?? false;
const taintsBut = ({ spec }: TenantNode, ...keys: string[]) =>
  (spec?.taints ?? []).filter(({ key }) => !keys.includes(key));

/** The node without what a drain has done to it. That is undone if the node is needed, so it is no reason to rent. */
export function asIfOpen(node: TenantNode): TenantNode {
  if (isCordonedByUs(node)) {
    const taints = taintsBut(node, LEAVING.key, UNSCHEDULABLE);
    return { ...node, spec: { ...node.spec, unschedulable: false, taints } };
  }
  return isLeaving(node) ? { ...node, spec: { ...node.spec, taints: taintsBut(node, LEAVING.key) } } : node;
}

export function cordon(view: TenantView, name: string): Promise<void> {
  return view.editNode(name, ({ spec }) =>
    spec?.unschedulable
      ? undefined
      : { metadata: { annotations: { [MARK]: 'draining' } }, spec: { unschedulable: true } },
  );
}

export function closeToDaemonSets(view: TenantView, name: string): Promise<void> {
  return view.editNode(name, (node) =>
    isLeaving(node) ? undefined : { spec: { taints: [...taintsBut(node), LEAVING] } },
  );
}

export const isClosedByUs = (node: TenantNode) => isCordonedByUs(node) || isLeaving(node);

/** An administrator's cordon stays. */
export function reopen(view: TenantView, name: string): Promise<void> {
  return view.editNode(name, (node) =>
    isClosedByUs(node)
      ? {
          metadata: { annotations: { [MARK]: null } },
          spec: {
            taints: taintsBut(node, LEAVING.key),
            ...(isCordonedByUs(node) && { unschedulable: null }),
          },
        }
      : undefined,
  );
}
