// All that the daemon asks of an API server which holds its objects.
import { crdName, CUSTOM_KINDS } from './crd.ts';
import { GROUP, MARKET_CONFIG_MAP } from './names.ts';

export interface Rule {
  apiGroups: string[];
  resources: string[];
  verbs: string[];
  resourceNames?: string[];
}

const plurals = CUSTOM_KINDS.map(({ plural }) => plural);
const statuses = plurals.map((plural) => `${plural}/status`);

/** A workspace is a namespace, so these hold in all of them. */
export const CLUSTER_RULES: Rule[] = [
  rule(GROUP, plurals, 'get list watch create update patch delete'),
  rule(GROUP, statuses, 'update patch'),
  rule('', ['events'], 'get list watch create patch'),
  {
    ...rule('apiextensions.k8s.io', ['customresourcedefinitions'], 'get'),
    resourceNames: CUSTOM_KINDS.map(crdName),
  },
];

/** Makes a workspace on first use. The daemon runs without it, in the namespaces that there are. */
export const WORKSPACE_RULE = rule('', ['namespaces'], 'create');

/** What replicas agree by, in Tender's own namespace only. A name cannot narrow a create. */
export const REPLICA_RULES: Rule[] = [
  rule('coordination.k8s.io', ['leases'], 'get list create update delete'),
  rule('', ['configmaps'], 'create'),
  { ...rule('', ['configmaps'], 'get list watch update'), resourceNames: [MARKET_CONFIG_MAP] },
];

function rule(group: string, resources: string[], verbs: string): Rule {
  return { apiGroups: [group], resources, verbs: verbs.split(' ') };
}
