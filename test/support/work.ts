// Pods and budgets for a nodeWorld.
import { Pod, PodDisruptionBudget, TenantNode } from '../../src/clusters/kubernetes.ts';
import { STATUS } from './nodes.ts';
import { key, ME } from './runtime.ts';

/** The store would collect a pod whose owner it does not have, so a budget that covers nothing stands in. */
async function ownerOf({ tenant }, kind) {
  const draft = { metadata: key(kind.toLowerCase()), spec: {} };
  const { metadata } = await tenant.apply(PodDisruptionBudget, draft, ME);
  return { apiVersion: 'apps/v1', kind, name: 'owner', uid: metadata.uid, controller: true };
}

/** A pod of a controller of that `kind`, running on `node` if one is given. A `slow` one ends only at `finish`. */
export async function place(world, name, node, { kind = 'ReplicaSet', slow, requests, ...more } = {}) {
  const metadata = {
    ownerReferences: [await ownerOf(world, kind)],
    labels: { app: name },
    finalizers: slow ? ['test/kubelet'] : undefined,
    ...more,
  };
  const spec = { nodeName: node, containers: [{ name: 'main', resources: { requests } }] };
  await world.addPod(name, { metadata, spec });
  if (node) await world.bind(name, node);
}

export const finish = ({ tenant }, pod) =>
  tenant.patch(Pod, key(pod), { metadata: { finalizers: null } }, ME);

/** Rents a node for a pod that fills most of it, and runs the pod there. */
export async function nodeFor(world, name, more) {
  await place(world, name, undefined, { requests: { cpu: '600m' }, ...more });
  const node = await world.join();
  await world.bind(name, node);
  return node;
}

/** The budget `APP-floor`, which allows that many evictions. */
export async function allow({ tenant }, app, disruptionsAllowed) {
  const metadata = key(`${app}-floor`);
  await tenant.apply(PodDisruptionBudget, { metadata, spec: { selector: { matchLabels: { app } } } }, ME);
  const status = { disruptionsAllowed, currentHealthy: 1 + disruptionsAllowed, desiredHealthy: 1 };
  await tenant.patch(PodDisruptionBudget, metadata, { status }, STATUS);
}

/** The pods' names, each with a `-` after it once it has been told to end. */
export async function podsOf(world) {
  return (await world.all(Pod))
    .map(({ metadata }) => metadata.name + (metadata.deletionTimestamp ? '-' : ''))
    .toSorted();
}

export async function isOpen({ tenant }, node) {
  const { spec } = await tenant.get(TenantNode, key(node, ''));
  return !spec?.unschedulable && !spec?.taints?.length;
}
