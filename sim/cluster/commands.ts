import { Pod, TenantNode } from '../../src/clusters/kubernetes.ts';
import { Cluster } from '../../src/kinds/cluster.ts';
import { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { Infra } from '../../src/kinds/infra.ts';
import { Node, NodeClaim } from '../../src/kinds/node.ts';
import { BY_USER, keyOf } from '../market/parties.ts';
import { NAME } from './clusters.ts';

/** What a cluster's users do, and what befalls its nodes, and how often. Each returns false if it cannot be done now. */
const COMMANDS = {
  'add pods': [8, inTenant(addPods)],
  'remove pods': [4, inTenant(removePods)],
  'delete a pod': [1, inTenant((kubernetes) => removeAny(kubernetes, Pod))],
  'refuse evictions': [1, inTenant((kubernetes) => void (kubernetes.refusesEvictions = true))],
  'make a node NotReady': [2, inTenant(sicken)],
  'delete a node with kubectl': [1, inTenant((kubernetes) => removeAny(kubernetes, TenantNode))],
  'delete a node': [2, (clusters) => removeAny(clusters, Node)],
  'delete a claim': [2, (clusters) => removeAny(clusters, NodeClaim)],
  "take off a claim's finalizer": [2, loseClaim],
  "delete a node's contract": [2, (clusters) => removeAny(clusters, ComputeContract)],
  "delete the nodes' Infra": [1, (clusters) => removeAny(clusters, Infra)],
  'stop the cluster': [1, (clusters) => setRunning(clusters, false)],
  'start the cluster': [12, (clusters) => setRunning(clusters, true)],
  'delete the cluster': [1, deleteCluster],
  'create the cluster': [12, (clusters) => !clusters.cluster && clusters.create(anyPool(clusters.world))],
};

const WEIGHTS = Object.fromEntries(Object.entries(COMMANDS).map(([name, [weight]]) => [name, weight]));

/** Does one thing, now. A cluster that is being deleted may leave nothing to do. */
export async function command(clusters) {
  const { world } = clusters;
  for (let tries = 0; tries < 20; tries++) {
    const name = world.random.weighted(WEIGHTS);
    if ((await COMMANDS[name][1](clusters)) === false) continue;
    world.note('user', `did: ${name}`);
    return world.count(`command: ${name}`);
  }
}

export function anyPool({ random }) {
  return {
    minNodes: random.pick([0, 0, 0, 1]),
    maxNodes: random.int(1, 3),
    nodeSizes: random.pick([undefined, [{ cpus: 1, mem: '1G' }]]),
    idleHoldSeconds: random.pick([0, 5, 60]),
    joinTimeoutSeconds: random.pick([60, 300]),
    consolidateAfterSeconds: random.pick([0, 30]),
    nodeTtlSeconds: random.chance(0.2) ? random.int(240, 600) : undefined,
    nodeLabels: random.pick([undefined, { team: 'a' }]),
  };
}

export async function deleteCluster(clusters) {
  if (!clusters.cluster) return false;
  clusters.giveUpAll();
  await clusters.disk.store.delete(Cluster, keyOf(NAME));
}

function setRunning(clusters, running) {
  if (clusters.cluster?.spec.running !== !running) return false;
  clusters.giveUpAll();
  return clusters.disk.store.patch(Cluster, keyOf(NAME), { spec: { running } }, BY_USER);
}

function inTenant(act) {
  return ({ kubernetes }) => (kubernetes?.isRunning ? act(kubernetes) : false);
}

export function addPods(kubernetes) {
  const { random } = kubernetes.world;
  const app = random.weighted({ web: 6, large: 4, job: 4, agent: 2, giant: 1 });
  kubernetes.scale(app, (kubernetes.replicas[app] ?? 0) + random.int(1, 2));
}

function removePods(kubernetes) {
  const { replicas, world } = kubernetes;
  const app = world.random.pick(Object.keys(replicas).filter((each) => replicas[each] > 0));
  return app ? kubernetes.scale(app, world.random.int(0, replicas[app] - 1)) : false;
}

/** Or lets it recover. */
function sicken(kubernetes) {
  const kubelet = kubernetes.world.random.pick(kubernetes.kubelets);
  if (!kubelet) return false;
  kubelet.isSick = !kubelet.isSick;
  kubernetes.wake();
}

function removeAny({ world, disk, givenUp }, kind) {
  const object = world.random.pick(disk.all(kind));
  if (!object) return false;
  if (kind === NodeClaim) givenUp.add(object.metadata.name);
  return disk.store.delete(kind, object.metadata);
}

/** The claim goes at once, and a node that has joined gets another. */
export async function loseClaim({ world, disk, forced, givenUp }, claim) {
  const { metadata } = claim ?? world.random.pick(disk.all(NodeClaim)) ?? {};
  if (!metadata) return false;
  for (const names of [forced, givenUp]) names.add(metadata.name);
  await disk.store.patch(NodeClaim, metadata, { metadata: { finalizers: null } }, BY_USER);
  await disk.store.delete(NodeClaim, metadata);
}
