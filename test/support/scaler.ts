// Pods and nodes for the scaler's pure decision.
import { decide } from '../../src/clusters/scaler/decide.ts';
import { GiB } from '../../src/kinds/quantity.ts';

export const HOLD = 120_000;
export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;
const HOSTNAME = 'kubernetes.io/hostname';
export const EPOCH = new Date(0).toISOString();
export const SMALL = { cpus: 1, mem: GiB, disk: 10 * GiB };
export const OFFER = { did: 'did:plc:large', cpus: 8, mem: 16 * GiB, disk: 100 * GiB };
export const TURNED_DOWN = {
  conditions: [{ type: 'PodScheduled', status: 'False', lastTransitionTime: EPOCH }],
};

export const size = (cpus, gib) => ({ cpus, mem: gib * GiB, disk: 10 * GiB });

export function pod(name, { cpu = '100m', memory, requests, ports, app, metadata, status, ...spec } = {}) {
  return {
    metadata: {
      name,
      uid: name,
      namespace: 'default',
      creationTimestamp: EPOCH,
      labels: { app },
      ...metadata,
    },
    spec: { containers: [{ resources: { requests: { cpu, memory, ...requests } }, ports }], ...spec },
    status,
  };
}
export const replicas = (count, options) => Array.from({ length: count }, (_, i) => pod(`p${i}`, options));
const term = (app, rest) => ({ topologyKey: HOSTNAME, labelSelector: { matchLabels: { app } }, ...rest });
export const required = (kind, value) => ({
  affinity: { [kind]: { requiredDuringSchedulingIgnoredDuringExecution: value } },
});
export const avoiding = (app, rest) => required('podAntiAffinity', [term(app, rest)]);
export const joining = (app) => required('podAffinity', [term(app)]);
export const spread = (rest) => ({
  app: 'web',
  topologySpreadConstraints: [term('web', { maxSkew: 1, whenUnsatisfiable: 'DoNotSchedule', ...rest })],
});
export const daemonSet = (options) => ({
  metadata: { uid: 'ds', namespace: 'kube-system' },
  spec: { template: { spec: pod('', options).spec } },
});
export const ownedBy = (kind) => ({ ownerReferences: [{ kind, name: 'owner', controller: true }] });
export const budget = (app, disruptionsAllowed) => ({
  metadata: { namespace: 'default', name: app },
  spec: { selector: { matchLabels: { app } } },
  status: { disruptionsAllowed },
});
export const ofDaemonSet = { ownerReferences: [{ kind: 'DaemonSet', uid: 'ds', controller: true }] };

export function joined(name, { size = SMALL, ready = true, allocatable, labels, idleSince, ...spec } = {}) {
  const status = { allocatable, conditions: [{ type: 'Ready', status: ready ? 'True' : 'False' }] };
  const node = { metadata: { name, labels, creationTimestamp: EPOCH }, spec, status };
  return { name, size, state: 'Joined', idleSince, node };
}
export const coming = (name, size = SMALL) => ({ name, size, state: 'Coming' });

export const given = (pods, rest) =>
  decide({
    now: 0,
    pods,
    daemonSets: [],
    nodes: [],
    offers: [OFFER],
    maxNodes: 10,
    idleHoldMs: HOLD,
    ...rest,
  });
export const cpusOf = ({ rent }) => rent.map(({ size }) => size.cpus);
export const reasonsOf = ({ waiting }) => waiting.map(({ reason }) => reason);
