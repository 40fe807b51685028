import { crdOf, CUSTOM_KINDS } from '../../src/kinds/crd.ts';
import { type Schema, schemaEntries } from './schemas.ts';
import { anyOf, type Entry } from './snapshot.ts';

/** The CRDs that `tender manifests` prints. */
export function crdEntries(kinds = CUSTOM_KINDS): Entry[] {
  return kinds.flatMap((kind) => {
    const { group, scope, names, versions } = crdOf(kind).spec;
    return versions.flatMap(({ name, schema }) =>
      schemaEntries(`crd ${name} ${names.kind}`, schema.openAPIV3Schema as Schema, {
        group,
        scope,
        aliases: anyOf([names.plural, names.singular, ...names.shortNames]),
      }),
    );
  });
}
