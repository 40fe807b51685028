// What each program is told. Paths are relative to the cluster's folder, where the programs run,
// so that a socket's name stays short however long the path of the home is.
import { createPublicKey } from 'node:crypto';
import { HOUR } from '../../host/clock.ts';
import type { CONTROL_PLANE_PROGRAMS } from '../../host/install/ensure.ts';
import { APISERVER, SERVICE_CIDR } from '../../kinds/node-network.ts';
import { issue, type Subject } from '../../vault/certificates.ts';
import { kubeconfigText } from './access.ts';
import type { Identity } from './identity.ts';
import { LOOPBACK, type Ports, urlAt } from './ports.ts';

export type PlaneProgram = (typeof CONTROL_PLANE_PROGRAMS)[number];

/** The folder of the files that exist only while the cluster runs. */
export const RUN = 'run';
export const EGRESS_SOCKET = 'egress.sock';
export const KUBELET_CLIENT = 'tender:apiserver';

const CERTIFICATE_LIFE = 365 * 24 * HOUR;

const SERVICE = 'kubernetes.default.svc';
const SERVICE_NAMES = ['kubernetes', 'kubernetes.default', SERVICE, `${SERVICE}.cluster.local`];

type Flags = Record<string, string | number | boolean>;

export function argumentsOf(program: PlaneProgram, ports: Ports, isMembers = false): string[] {
  return Object.entries(FLAGS[program](ports, isMembers)).map(([flag, value]) => `--${flag}=${value}`);
}

/**
 * These run volume plugins in the controller manager itself, on this host and past the egress socket. The hostPath
 * plugin removes the folder that a released volume names, and Portworx's dials what a Service says.
 */
const VOLUME_CONTROLLERS = ['binder', 'expander', 'attach-detach'].map(
  (job) => `persistentvolume-${job}-controller`,
);

const FLAGS: Record<PlaneProgram, (ports: Ports, isMembers: boolean) => Flags> = {
  etcd: ({ etcd, etcdPeer }) => ({
    name: 'tender',
    'data-dir': 'etcd',
    logger: 'zap',
    'listen-client-urls': urlAt(etcd),
    'advertise-client-urls': urlAt(etcd),
    'listen-peer-urls': urlAt(etcdPeer),
    'initial-advertise-peer-urls': urlAt(etcdPeer),
    'initial-cluster': `tender=${urlAt(etcdPeer)}`,
    ...etcdTls(''),
    ...etcdTls('peer-'),
    'enable-grpc-gateway': false,
    // A lone member has nobody to wait for in an election. Faster ticks would cost more CPU than they save time.
    'heartbeat-interval': 50,
    'election-timeout': 250,
    'experimental-watch-progress-notify-interval': '5s',
  }),

  'kube-apiserver': ({ api, etcd }) => ({
    'bind-address': LOOPBACK,
    'secure-port': api,
    // Each node leads the `kubernetes` Service into its own link, and this address is no way there.
    'advertise-address': LOOPBACK,
    'endpoint-reconciler-type': 'none',
    'service-cluster-ip-range': SERVICE_CIDR,
    'tls-cert-file': `${RUN}/apiserver.crt`,
    'tls-private-key-file': `${RUN}/apiserver.key`,
    'etcd-servers': urlAt(etcd),
    'etcd-cafile': `${RUN}/etcd-ca.crt`,
    'etcd-certfile': `${RUN}/etcd-client.crt`,
    'etcd-keyfile': `${RUN}/etcd-client.key`,
    'client-ca-file': `${RUN}/ca.crt`,
    'anonymous-auth': false,
    'enable-bootstrap-token-auth': true,
    'authorization-mode': 'Node,RBAC',
    'enable-admission-plugins': 'NodeRestriction',
    'allow-privileged': true,
    'service-account-issuer': `https://${SERVICE}.cluster.local`,
    'service-account-key-file': `${RUN}/service-accounts.pub`,
    'service-account-signing-key-file': `${RUN}/service-accounts.key`,
    'kubelet-certificate-authority': `${RUN}/ca.crt`,
    'kubelet-client-certificate': `${RUN}/kubelet-client.crt`,
    'kubelet-client-key': `${RUN}/kubelet-client.key`,
    'kubelet-preferred-address-types': 'InternalIP',
    'egress-selector-config-file': `${RUN}/egress.json`,
    // It then dials a Service's pods, which a link reaches, and not its cluster IP.
    'enable-aggregator-routing': true,
    profiling: false,
    // A streamed list waits for etcd's word on its progress, which etcd 3.4.16 cannot be asked for. To have it
    // sent unasked, often enough, keeps a quarter of a core busy.
    'feature-gates': 'WatchList=false',
  }),

  'kube-controller-manager': (_, isMembers) => ({
    kubeconfig: `${RUN}/controller-manager.kubeconfig`,
    'leader-elect': false,
    'secure-port': 0,
    // Were requests approved unseen, one seller could become another's node.
    controllers: ['*,tokencleaner', 'csrapproving', ...(isMembers ? VOLUME_CONTROLLERS : [])].join(',-'),
    'cluster-signing-cert-file': `${RUN}/ca.crt`,
    'cluster-signing-key-file': `${RUN}/ca.key`,
    'root-ca-file': `${RUN}/ca.crt`,
    'use-service-account-credentials': true,
    'service-account-private-key-file': `${RUN}/service-accounts.key`,
    // It would create the default one, under /usr.
    'flex-volume-plugin-dir': `${RUN}/volume-plugins`,
    // The default rate adds five seconds to a start.
    'kube-api-qps': 200,
    'kube-api-burst': 400,
  }),

  'kube-scheduler': () => ({ config: `${RUN}/scheduler.json`, 'secure-port': 0 }),
};

function etcdTls(side: '' | 'peer-'): Flags {
  return {
    [`${side}cert-file`]: `${RUN}/etcd.crt`,
    [`${side}key-file`]: `${RUN}/etcd.key`,
    [`${side}trusted-ca-file`]: `${RUN}/etcd-ca.crt`,
    [`${side}client-cert-auth`]: true,
  };
}

const EGRESS = {
  apiVersion: 'apiserver.k8s.io/v1beta1',
  kind: 'EgressSelectorConfiguration',
  egressSelections: ['cluster', 'controlplane'].map((name) => ({
    name,
    connection: { proxyProtocol: 'HTTPConnect', transport: { uds: { udsName: EGRESS_SOCKET } } },
  })),
};

const SCHEDULER = {
  apiVersion: 'kubescheduler.config.k8s.io/v1',
  kind: 'KubeSchedulerConfiguration',
  clientConnection: { kubeconfig: `${RUN}/scheduler.kubeconfig` },
  leaderElection: { leaderElect: false },
  // A pod that has waited for its node should not then wait out a long backoff.
  podMaxBackoffSeconds: 1,
};

const client = (name: string): Subject => ({ name, uses: ['clientAuth'] });

/** The content of each file in the folder `RUN`, by name. */
export async function runFiles(
  identity: Identity,
  ports: Ports,
  now: number,
): Promise<Record<string, string>> {
  const { ca, etcdCa, serviceAccountKey } = identity;
  const expires = now + CERTIFICATE_LIFE;
  const pair = async (file: string, issuer: typeof ca, subject: Subject) => {
    const { cert, key } = await issue(issuer, { ...subject, expires }, now);
    return { [`${file}.crt`]: cert, [`${file}.key`]: key };
  };
  const kubeconfig = async (user: string) =>
    kubeconfigText('local', urlAt(ports.api), ca.cert, await issue(ca, { ...client(user), expires }, now));
  const hosts = [LOOPBACK, 'localhost', APISERVER.address, ...SERVICE_NAMES];
  return {
    'ca.crt': ca.cert,
    'ca.key': ca.key,
    'etcd-ca.crt': etcdCa.cert,
    'service-accounts.key': serviceAccountKey,
    'service-accounts.pub': createPublicKey(serviceAccountKey)
      .export({ type: 'spki', format: 'pem' })
      .toString(),
    ...(await pair('etcd', etcdCa, { name: 'etcd', uses: ['serverAuth', 'clientAuth'], hosts: [LOOPBACK] })),
    ...(await pair('etcd-client', etcdCa, client('kube-apiserver'))),
    ...(await pair('apiserver', ca, { name: 'kube-apiserver', uses: ['serverAuth'], hosts })),
    ...(await pair('kubelet-client', ca, client(KUBELET_CLIENT))),
    'controller-manager.kubeconfig': await kubeconfig('system:kube-controller-manager'),
    'scheduler.kubeconfig': await kubeconfig('system:kube-scheduler'),
    'scheduler.json': JSON.stringify(SCHEDULER),
    'egress.json': JSON.stringify(EGRESS),
  };
}
