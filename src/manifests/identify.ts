import { KINDS } from '../kinds/all.ts';
import type { Kind } from '../kinds/kind.ts';
import { API_VERSION, GROUP } from '../kinds/names.ts';
import type { JsonObject } from '../store/json.ts';
import type { FieldFault } from './schema-faults.ts';
import { nearest, suggestion } from './suggest.ts';

const KIND_NAMES = KINDS.map(({ kind }) => kind);
const FOR_A_CLUSTER =
  'It is for a cluster: tender cluster kubeconfig NAME > kubeconfig && kubectl --kubeconfig kubeconfig apply -f FILE';
const KUBERNETES_GROUPS = /^(v1$|(apps|batch|autoscaling|policy|[\w.-]+\.k8s\.io)\/)/;

/** The kind of Tender's that an object says it is, or what is wrong with what it says. */
export function identify(object: JsonObject): Kind | FieldFault {
  const { apiVersion, kind: name } = object;
  if (typeof name !== 'string') return missing(object, 'kind', 'Infra');
  const kind = KINDS.find((each) => each.kind === name);
  if (kind && kind.apiVersion === apiVersion) return kind;
  if (typeof apiVersion !== 'string' && kind) return missing(object, 'apiVersion', kind.apiVersion);

  const version = typeof apiVersion === 'string' ? apiVersion : '';
  const isKubernetes = KUBERNETES_GROUPS.test(version)
    ? !kind || name === 'Node'
    : !kind && version.includes('/') && !nearest(version, [API_VERSION]) && !version.includes(GROUP);
  if (isKubernetes)
    return { path: ['kind'], message: `${name} (${version}) is not a kind of Tender's`, hint: FOR_A_CLUSTER };
  if (kind)
    return {
      path: ['apiVersion'],
      message: `${name} is not in "${version}"`,
      hint: `Did you mean "${kind.apiVersion}"?`,
    };
  return {
    path: ['kind'],
    message: `there is no kind "${name}"`,
    hint: suggestion(name, KIND_NAMES, 'kinds'),
  };
}

function missing(object: JsonObject, field: string, example: string): FieldFault {
  const typo = Object.keys(object).find((key) => key !== field && nearest(key, [field]));
  if (typo) return { path: [typo], message: 'unknown field', hint: `Did you mean "${field}"?` };
  return {
    path: [field],
    message: field in object ? 'expected text' : 'is missing',
    hint: `Write a line such as "${field}: ${example}".`,
  };
}
