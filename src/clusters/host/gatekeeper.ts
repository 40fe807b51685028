import { Controller } from '../../control/controller.ts';
import type { Key } from '../../kinds/kind.ts';
import { Node, NodeClaim } from '../../kinds/node.ts';
import type { Store } from '../../store/store.ts';
import { isAdmitted } from '../claims/phase.ts';
import { isInService } from '../context.ts';
import { TenantNode } from '../kubernetes.ts';
import { isNodeName } from '../names.ts';
import type { TenantView } from '../tenant-view.ts';

/**
 * Removes a node that registers under one of our names before its claim is Joining, or that outlived its machine
 * while the cluster was stopped. Nodes with other names are the administrator's business.
 */
export function gatekeeper(store: Store, cluster: Key, view: TenantView): Controller<TenantNode> {
  const controller = new Controller(view.runtime, TenantNode, {
    name: 'gatekeeper',
    async reconcile({ metadata: { name } }) {
      if (!isNodeName(cluster, name)) return;
      const key = { namespace: cluster.namespace, name };
      const claim = await store.get(NodeClaim, key);
      if (claim && isAdmitted(claim)) return;
      if (isInService(await store.get(Node, key))) return;
      view.runtime.log.warn({ cluster: cluster.name, node: name }, 'removing a node that no claim admits');
      await view.removeNode(name);
    },
    removed: ({ name }) => (isNodeName(cluster, name) ? view.removePods(name) : undefined),
  });
  // A removal that was cut short leaves pods that seem to run, on a node that is gone.
  controller.follow(view.pods, ({ spec, status }) => {
    const node = { namespace: '', name: spec.nodeName ?? '' };
    return status?.phase === 'Running' && node.name && !view.nodes.get(node) ? node : undefined;
  });
  return controller;
}
