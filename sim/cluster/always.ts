import { isFinished, Secret } from '../../src/clusters/kubernetes.ts';
import { Cluster } from '../../src/kinds/cluster.ts';
import { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { Node, NodeClaim } from '../../src/kinds/node.ts';
import { firstFault, nameOf } from '../market/ledger.ts';
import { appOf } from './kubernetes.ts';

const TOKEN = /^[a-z0-9]{6}\.([a-z0-9]{16})$/;

/** What must hold of a cluster after every step, whatever goes wrong. */
export function checkAlways(clusters) {
  const { world, disk, market, forced } = clusters;
  const { requester, ledger } = market;
  /** Of the present cluster, by name: `{ name, records }`, with the uids of the node's records. */
  let nodes = new Map();
  /** By request: the node that it was made for. */
  const requests = new Map();
  const abandoned = new Set();
  let brokenPromise;

  function nodeNamed(name) {
    if (!nodes.has(name)) nodes.set(name, { name, records: new Set() });
    return nodes.get(name);
  }

  disk.listeners.push(({ before, object, removed }) => {
    const { kind, metadata, spec, status } = object;
    if (kind === Cluster.kind && !before) nodes = new Map();
    if (kind === Node.kind) {
      nodeNamed(metadata.name).records.add(metadata.uid);
      if (status.ending && !before.status.ending) world.count(`node ended: ${status.ending.reason}`);
      if (spec.drain && !before.spec.drain) world.count(`node drained: ${spec.drain}`);
      if (before?.spec.drain && !spec.drain) world.count('drain called off');
    }
    if (kind === NodeClaim.kind && !before && spec.adoptJoinedNode) world.count('node adopted');
    if (
      kind === NodeClaim.kind &&
      metadata.deletionTimestamp &&
      !before.metadata.deletionTimestamp &&
      !removed
    )
      brokenPromise ??= status.phase === 'Running' ? jobEndedWith(metadata.name) : undefined;
    if (kind === ComputeContract.kind && spec.nodeJoin) {
      if (status.contract) requests.set(status.contract.rfpUri, nodeNamed(spec.vmName));
      if (status.phase === 'Abandoned') abandoned.add(status.contract.rfpUri);
    }
  });

  const requestOf = ({ contract }) => contract.object.status.contract?.rfpUri;
  const nodeOf = (machine) => requests.get(requestOf(machine));
  /** One whose bidder was given up has a record of its own, and holds up nothing. */
  const running = () =>
    ledger.running.filter((machine) => nodeOf(machine) && !abandoned.has(requestOf(machine)));

  world.always('at most one machine for a claim', () =>
    firstFault(nodes.values(), (node) => {
      const { length } = ledger.machines.filter((machine) => nodeOf(machine) === node);
      return length > 1 && `${node.name} has had ${length} machines`;
    }),
  );

  world.always('a node name is never used twice', () =>
    firstFault(nodes.values(), ({ name, records }) => records.size > 1 && `${name} has had two records`),
  );

  world.always('a claim, node or cluster never goes while its machine runs', () =>
    firstFault(running(), (machine) => {
      const node = nodeOf(machine);
      const isOurs = clusters.cluster && nodes.get(node.name) === node;
      const owners = forced.has(node.name) ? [] : [NodeClaim, Node];
      const gone = isOurs ? owners.find((kind) => !disk.get(kind, node.name)) : Cluster;
      return gone && `${nameOf(machine)} runs as ${node.name}, whose ${gone.kind} has gone`;
    }),
  );

  // Past its expiry a machine is its seller's to end, and must not hold a place for ever.
  let latest = 0;
  world.always('never more than maxNodes machines', () => {
    latest = Math.max(latest, requester.now());
    const isPaid = ({ contract }) => !(Date.parse(contract.object.status.expiresAt) <= latest);
    const { length } = running().filter(isPaid);
    return length > clusters.cluster?.spec.maxNodes && `${length} run`;
  });

  /** Only a user, a failure or the end of a contract may take a node from under a Job. */
  function jobEndedWith(name) {
    const { spec, status } = disk.get(Node, name) ?? {};
    if (!status?.receipt || status.ending || clusters.givenUp.has(name)) return undefined;
    if (clusters.cluster.spec.nodeTtlSeconds) return undefined;
    const job = clusters.kubernetes
      .podsOn(name)
      .find((pod) => appOf(pod) === 'job' && !isFinished(pod) && !pod.metadata.deletionTimestamp);
    return job && `${name} is released as ${spec.drain} under ${job.metadata.name}`;
  }
  world.always('a Job keeps its node', () => brokenPromise);

  // The market looks for these in its messages, objects and logs.
  requester.onSecret.push((value) => ledger.secrets.push(...(TOKEN.exec(value)?.slice(1) ?? [])));
  let leak;
  clusters.onTenant.push(({ disk: { listeners } }) =>
    listeners.push(({ object }) => {
      const text = object.kind === Secret.kind ? '' : JSON.stringify(object);
      if (ledger.secrets.some((secret) => text.includes(secret)))
        leak ??= `one is in the tenant's ${object.kind}/${object.metadata.name}`;
    }),
  );
  world.always(
    'no join token outside the vault, the tenant and its guest',
    () =>
      leak ??
      firstFault(
        clusters.kubernetes?.kubelets ?? [],
        ({ guest: { spec }, identity }) =>
          identity.name !== spec.hostname && `${spec.hostname} has the token of ${identity.name}`,
      ),
  );
}
