// What is checked before a daemon keeps its objects on an API server.
import { hasReason, TenderError } from '../host/errors.ts';
import { packageVersion } from '../host/package.ts';
import { ComputeContract } from '../kinds/compute-contract.ts';
import {
  crdName,
  crdOf,
  CUSTOM_KINDS,
  NAMESPACE_ANNOTATION,
  RELEASE_ANNOTATION,
  SCHEMA_ANNOTATION,
} from '../kinds/crd.ts';
import type { Kind, Metadata } from '../kinds/kind.ts';
import { CLUSTER_RULES, REPLICA_RULES, type Rule } from '../kinds/rbac.ts';
import { SYSTEM_NAMESPACE } from '../kinds/store-choice.ts';
import { type KubernetesClient, statusOf } from './kubernetes-client.ts';

const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
const AUTHORIZATION = 'authorization.k8s.io/v1';

const install = (namespace = SYSTEM_NAMESPACE) =>
  `As the server's administrator, run: tender manifests crds rbac${namespace === SYSTEM_NAMESPACE ? '' : ` -n ${namespace}`} | kubectl apply -f -`;

interface Crd {
  metadata: Metadata;
  spec: { scope: string };
}

interface Action {
  verb: string;
  group: string;
  resource: string;
  name?: string;
  namespace?: string;
}

/** `installation` tells this set of objects from any other, whatever the server's address. */
export async function checkCrds(
  client: KubernetesClient,
): Promise<{ installation: string; namespace: string }> {
  const installed = new Map(await Promise.all(CUSTOM_KINDS.map((kind) => crdFor(client, kind))));
  const namespace =
    installed.get(ComputeContract)?.metadata.annotations?.[NAMESPACE_ANNOTATION] ?? SYSTEM_NAMESPACE;
  function refuse(reason: string, what: string, next: string, isSo: (kind: Kind, crd?: Crd) => unknown) {
    const names = CUSTOM_KINDS.filter((kind) => isSo(kind, installed.get(kind))).map(crdName);
    if (names.length > 0)
      throw new TenderError(reason, `the API server at ${client.url} ${what}: ${some(names)}`, { next });
  }
  const differs = (kind: Kind, crd?: Crd) =>
    crd?.metadata.annotations?.[SCHEMA_ANNOTATION] !== crdOf(kind).metadata.annotations[SCHEMA_ANNOTATION];
  const isNewer = (crd?: Crd) =>
    packageVersion().localeCompare(crd?.metadata.annotations?.[RELEASE_ANNOTATION] ?? '', 'en', {
      numeric: true,
    }) < 0;

  refuse(
    'ForeignCrds',
    "has another implementation's cluster-scoped CRDs under the names of ours",
    'Use another cluster or kcp workspace. Deleting those CRDs would delete all their objects.',
    (_, crd) => crd && crd.spec.scope !== 'Namespaced',
  );
  refuse('NoCrds', "lacks Tender's CRDs", install(namespace), (_, crd) => !crd);
  refuse(
    'NewerFormat',
    'has the CRDs of a newer Tender',
    'Upgrade Tender.',
    (kind, crd) => isNewer(crd) && differs(kind, crd),
  );
  refuse('StaleCrds', 'has CRDs that do not fit this release of Tender', install(namespace), differs);
  // Deleting a CRD deletes its objects, so a new uid means that the contracts are others.
  return { installation: (installed.get(ComputeContract) as Crd).metadata.uid, namespace };
}

async function crdFor(client: KubernetesClient, kind: Kind): Promise<[Kind, Crd | undefined]> {
  try {
    return [kind, await client.json<Crd>(`${CRDS}/${crdName(kind)}`)];
  } catch (error) {
    if (statusOf(error).code !== 404) throw error;
    if (statusOf(error).details?.name) return [kind, undefined];
    throw new TenderError('NoApiServer', `what answers at ${client.url} is no Kubernetes API server`, {
      next: 'Check the server of the kubeconfig, and any path in it.',
    });
  }
}

/** A right that is missing would otherwise show only when a rental, or its release, needs it. */
export async function checkRights(client: KubernetesClient, namespace: string): Promise<void> {
  async function review<T>(kind: string, spec: object): Promise<T> {
    const call = { method: 'POST', body: { apiVersion: AUTHORIZATION, kind, spec } };
    return (await client.json<{ status: T }>(`/apis/${AUTHORIZATION}/${kind.toLowerCase()}s`, call)).status;
  }
  async function isAllowed(action: Action): Promise<boolean> {
    const [resource, subresource] = action.resource.split('/');
    const resourceAttributes = { ...action, resource, subresource };
    return (await review<{ allowed: boolean }>('SelfSubjectAccessReview', { resourceAttributes })).allowed;
  }

  try {
    // What holds in a namespace that is nobody's holds in all. Not every authorizer can list its rules.
    const { resourceRules } = await review<{ resourceRules?: Rule[] }>('SelfSubjectRulesReview', {
      namespace: 'tender-no-such-namespace',
    });
    const doubtful = [
      ...CLUSTER_RULES.flatMap(actionsOf).filter(
        (each) => !resourceRules?.some((rule) => covers(rule, each)),
      ),
      ...REPLICA_RULES.flatMap(actionsOf).map((action) => ({ ...action, namespace })),
    ];
    const allowed = await Promise.all(doubtful.map(isAllowed));
    const denied = doubtful.filter((_, index) => !allowed[index]);
    if (denied.length === 0) return;
    const said = denied.map(
      (each) => `${each.verb} ${each.resource} in ${each.namespace ?? 'all namespaces'}`,
    );
    throw new TenderError('NoRights', `the API server at ${client.url} does not let Tender ${some(said)}`, {
      next: install(namespace),
    });
  } catch (error) {
    // A server that will not say what we may do might still let us do it.
    if (!hasReason(error, 'Forbidden', 'NotFound')) throw error;
  }
}

function actionsOf({ apiGroups: [group = ''], resources, verbs, resourceNames }: Rule): Action[] {
  return resources.flatMap((resource) =>
    verbs.flatMap((verb) => (resourceNames ?? [undefined]).map((name) => ({ verb, group, resource, name }))),
  );
}

function covers(rule: Partial<Rule>, { verb, group, resource, name = '' }: Action): boolean {
  const has = (list: string[] | undefined, item: string) => list?.includes(item) || list?.includes('*');
  const named = rule.resourceNames?.includes(name) ?? true;
  return Boolean(
    has(rule.verbs, verb) && has(rule.apiGroups, group) && has(rule.resources, resource) && named,
  );
}

function some(all: string[]): string {
  return all.slice(0, 3).join(', ') + (all.length > 3 ? ` and ${all.length - 3} more` : '');
}

/** Adds the next step to a failure that is the installation's, and not the call's. */
export function explained(error: TenderError): TenderError {
  if (error.next) return error;
  const { reason, message, cause } = error;
  const { code, details } = statusOf(error);
  if (code === 404 && !details?.name)
    return new TenderError('NoCrds', `the API server does not serve that kind: ${message}`, {
      next: install(),
    });
  if (reason === 'Unauthorized') {
    return new TenderError(reason, "the API server does not accept the kubeconfig's credential", {
      next: 'Renew the token or certificate there. The daemon reads the file again by itself.',
    });
  }
  if (reason === 'Unreachable') {
    const next = 'Try the server with the same kubeconfig: kubectl get --raw /readyz';
    return new TenderError(reason, message, { next, cause });
  }
  // A quota, or a namespace that is being deleted, forbids too.
  const isDenied = reason === 'Forbidden' && message.includes(' cannot ');
  return isDenied ? new TenderError(reason, message, { next: install(), cause }) : error;
}
