import { isReady, isWork, Secret, TenantNode } from '../../src/clusters/kubernetes.ts';
import { infraKey } from '../../src/clusters/names.ts';
import { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { Infra } from '../../src/kinds/infra.ts';
import { ClusterLink, Node, NodeClaim } from '../../src/kinds/node.ts';
import { firstFault } from '../market/ledger.ts';
import { keyOf } from '../market/parties.ts';
import { NAME } from './clusters.ts';
import { appOf } from './kubernetes.ts';

/** What must come true of a cluster once the faults have stopped. The market's properties see that deletions finish. */
export function checkAtRest(clusters) {
  const { world, disk, market } = clusters;
  const isServing = () => clusters.cluster?.spec.running;
  const work = () => (isServing() ? clusters.kubernetes.pods.filter(isWork) : []);

  world.atRest('the control plane runs just while it is wanted', () => {
    const { cluster, kubernetes, tenants } = clusters;
    if (!cluster)
      return [...tenants.values()].some(({ hasData }) => hasData) && 'its data has outlived the cluster';
    const { phase, message } = cluster.status;
    const isAsWanted = kubernetes?.isRunning === isServing() && (phase === 'Ready') === isServing();
    return !isAsWanted && `it is ${phase}: ${message}`;
  });

  world.atRest('every pod runs or is explained', () =>
    firstFault(work(), (pod) => {
      const { metadata, spec, status } = pod;
      if (metadata.deletionTimestamp) return `${metadata.name} is still ending`;
      if (status.phase === 'Running')
        return !disk.get(Node, spec.nodeName) && `${metadata.name} seems to run on ${spec.nodeName}`;
      const { maxNodes } = clusters.cluster.spec;
      const { waiting = [] } = clusters.cluster.status.scaler ?? {};
      const { reason } = waiting.find((each) => each.pod === `default/${metadata.name}`) ?? {};
      const isTrue = { TooLarge: appOf(pod) === 'giant', MaxNodes: disk.all(Node).length >= maxNodes }[
        reason
      ];
      return !isTrue && `${metadata.name} is ${status.phase}, and is told: ${reason}`;
    }),
  );

  // With no pods and no minimum, this is the return to zero.
  world.atRest('idle nodes go', () => {
    const records = disk.all(Node);
    const least = isServing() ? clusters.cluster.spec.minNodes : 0;
    if (records.length <= least) return records.length < least && `there are only ${records.length} nodes`;
    return firstFault(
      records,
      ({ metadata: { name }, status }) =>
        !work().some(({ spec }) => spec.nodeName === name) &&
        `${name} has no work, and is ${status.phase}: ${status.message}`,
    );
  });

  world.atRest('every node that stays is whole', () =>
    firstFault(disk.all(Node), ({ metadata: { name }, spec, status }) => {
      const node = clusters.kubernetes?.disk.get(TenantNode, name, '');
      const claim = disk.get(NodeClaim, name);
      if (status.phase !== 'Running' || spec.drain) return `${name} is ${status.phase}: ${status.message}`;
      if (claim?.status.phase !== 'Running') return `the claim of ${name} is ${claim?.status.phase}`;
      if (!node || !isReady(node)) return `${name} is not Ready`;
      return (node.spec?.unschedulable || node.spec?.taints?.length > 0) && `${name} is still closed`;
    }),
  );

  world.atRest('no token, secret, entry or claim is left', () => {
    const hasRecord = (name) => disk.get(Node, name) !== undefined;
    const { cluster, kubernetes } = clusters;
    const tenant = isServing() ? kubernetes.disk : undefined;
    const infra = disk.get(Infra, infraKey(keyOf(NAME)).name);
    const isKept = (place) => cluster && place === `default/clusters/${NAME}/ca`;
    const objects = [
      ...[...disk.all(NodeClaim), ...(tenant?.all(TenantNode) ?? [])].filter(
        ({ metadata }) => !hasRecord(metadata.name),
      ),
      ...disk.all(ComputeContract).filter(({ spec }) => spec.nodeJoin && !hasRecord(spec.vmName)),
      ...(tenant?.all(Secret) ?? []),
      ...(cluster ? [] : disk.all(ClusterLink)),
      ...(infra && disk.all(Node).length === 0 ? [infra] : []),
    ];
    const [left] = [
      ...objects.map(({ kind, metadata }) => `${kind}/${metadata.name}`),
      ...(infra?.spec.contracts ?? []).flatMap(({ vmName }) =>
        hasRecord(vmName) ? [] : `the entry of ${vmName}`,
      ),
      ...[...market.requester.secrets.keys()].filter(
        (place) => /^default\/(clusters|contracts)\//.test(place) && !isKept(place),
      ),
    ];
    return left && `${left} is still there`;
  });
}
