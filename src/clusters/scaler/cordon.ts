import { GROUP } from '../../kinds/names.ts';
import { isWork, Pod, TenantNode } from '../kubernetes.ts';
import { AS_TENDER, type TenantView } from '../tenant-view.ts';

/** Tells our cordon from an administrator's, so that one which a crash left behind can be lifted. */
const MARK = `tender.${GROUP}/cordoned`;

export const isCordonedByUs = ({ metadata }: TenantNode) => metadata.annotations?.[MARK] !== undefined;

/** Closes a node to new pods, unless one has landed since it was found idle. Resolves to whether it is empty. */
export async function cordonIfEmpty(view: TenantView, name: string): Promise<boolean> {
  const { store } = view.tenant;
  let node = await view.findNode(name);
  if (!node) return true;
  if (!node.spec?.unschedulable) {
    const cordon = { metadata: { annotations: { [MARK]: 'idle' } }, spec: { unschedulable: true } };
    node = await store.patch(TenantNode, node.metadata, cordon, AS_TENDER);
  }
  const { items } = await store.list(Pod);
  const isEmpty = !items.some((pod) => pod.spec.nodeName === name && isWork(pod));
  if (!isEmpty) await uncordon(view, node);
  return isEmpty;
}

export async function uncordon(view: TenantView, node: TenantNode): Promise<void> {
  if (!isCordonedByUs(node)) return;
  const open = { metadata: { annotations: { [MARK]: null } }, spec: { unschedulable: null } };
  await view.tenant.store.patch(TenantNode, node.metadata, open, AS_TENDER);
}
