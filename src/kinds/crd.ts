import { shortHash } from '../host/hash.ts';
import { packageVersion } from '../host/package.ts';
import { KINDS } from './all.ts';
import type { Kind } from './kind.ts';
import { API_VERSION, GROUP, VERSION } from './names.ts';
import { namesOf, printerColumnsOf, schemaOf } from './openapi.ts';
import { SYSTEM_NAMESPACE } from './store-choice.ts';

/** The kinds that Kubernetes has to be taught. */
export const CUSTOM_KINDS = KINDS.filter(({ apiVersion }) => apiVersion === API_VERSION);

/** On a CRD: a hash of its schema, the release that printed it, and the namespace where all replicas meet. */
export const SCHEMA_ANNOTATION = `tender.${GROUP}/schema`;
export const RELEASE_ANNOTATION = `tender.${GROUP}/release`;
export const NAMESPACE_ANNOTATION = `tender.${GROUP}/namespace`;

export function crdName({ plural }: Kind): string {
  return `${plural}.${GROUP}`;
}

export function crdOf(kind: Kind, namespace = SYSTEM_NAMESPACE) {
  const schema = schemaOf(kind);
  // A create stores no status, so this default would turn the next write that changes nothing into a change.
  delete schema.properties?.status?.default;
  const version = {
    name: VERSION,
    served: true,
    storage: true,
    schema: { openAPIV3Schema: schema },
    subresources: { status: {} },
    additionalPrinterColumns: printerColumnsOf(kind),
  };
  const annotations = {
    [SCHEMA_ANNOTATION]: shortHash(JSON.stringify(version.schema), 16),
    [RELEASE_ANNOTATION]: packageVersion(),
    [NAMESPACE_ANNOTATION]: namespace,
  };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: crdName(kind), annotations },
    spec: { group: GROUP, scope: 'Namespaced', names: namesOf(kind), versions: [version] },
  };
}
