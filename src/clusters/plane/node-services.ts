// What a cluster needs for the kube-proxy and CoreDNS of its nodes, which act as their node.
import { builtInKind } from '../../kinds/built-in.ts';
import type { Resource } from '../../kinds/kind.ts';
import { THIS_NODE } from '../../kinds/node-network.ts';
import { type Store, unlessExists } from '../../store/store.ts';
import { bind, WRITER } from './access.ts';

type Open = Resource & Partial<Record<'rules' | 'spec' | 'addressType' | 'endpoints' | 'ports', unknown>>;
const ClusterRole = builtInKind<Open>('rbac.authorization.k8s.io/v1', 'ClusterRole');
const Service = builtInKind<Open>('v1', 'Service');
const EndpointSlice = builtInKind<Open>('discovery.k8s.io/v1', 'EndpointSlice');

const ROLE = 'tender:node-services';
const READS = [
  ['', 'services'],
  ['', 'namespaces'],
  ['discovery.k8s.io', 'endpointslices'],
  ['networking.k8s.io', 'servicecidrs'],
];
const DNS_PORTS = [
  { name: 'dns', protocol: 'UDP', port: 53 },
  { name: 'dns-tcp', protocol: 'TCP', port: 53 },
];

export async function installNodeServices(store: Store): Promise<void> {
  const force = { ...WRITER, force: true };
  const rules = READS.map(([group, resource]) => ({
    apiGroups: [group],
    resources: [resource],
    verbs: ['list', 'watch'],
  }));

  /** Makes a Service lead, on each node, to that node. */
  function servedByEachNode(namespace: string, name: string, ports: object[]) {
    const metadata = { namespace, name: `${name}-tender`, labels: { 'kubernetes.io/service-name': name } };
    const endpoints = [{ addresses: [THIS_NODE.address], conditions: { ready: true } }];
    return store.apply(EndpointSlice, { metadata, addressType: 'IPv4', endpoints, ports }, force);
  }

  // Pods are told the node's address. Some programs look the resolver up by this name.
  const dns = { metadata: { namespace: 'kube-system', name: 'kube-dns' }, spec: { ports: DNS_PORTS } };
  await Promise.all([
    store.apply(ClusterRole, { metadata: { namespace: '', name: ROLE }, rules }, force),
    bind(store, { name: ROLE }, ROLE, { kind: 'Group', name: 'system:nodes' }),
    store.create(Service, dns, WRITER).catch(unlessExists),
    servedByEachNode('kube-system', 'kube-dns', DNS_PORTS),
    servedByEachNode('default', 'kubernetes', [{ name: 'https', port: THIS_NODE.apiserverPort }]),
  ]);
}
