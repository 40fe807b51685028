import type { Key, Kind } from '../kinds/kind.ts';
import { type Fault, ManifestError } from '../kinds/manifest-fault.ts';
import { withoutUnserved } from '../kinds/unserved.ts';
import { fieldPath } from '../kinds/validate.ts';
import { type Located, parseDocuments, placeOf } from '../kinds/yaml-documents.ts';
import { isJsonObject, type JsonObject } from '../store/json.ts';
import { clusterWarnings } from './clusters.ts';
import { identify } from './identify.ts';
import { rentalFaults, type RentalSpec, rentalWarnings, withoutPlaceholders } from './rentals.ts';
import { type FieldFault, schemaFaults, SERVER_METADATA } from './schema-faults.ts';

/** One object, ready to send. */
export interface Manifest {
  kind: Kind;
  key: Key;
  body: object;
  /** `file:line`. */
  place: string;
  warnings: Fault[];
}

export interface ReadOptions {
  /** For objects that name no workspace. */
  workspace: string;
  /** The workspace was asked for with a flag, so an object that names another is a mistake. */
  pinned: boolean;
  /** Check only what identifies each object, which is all that deleting needs. */
  namesOnly?: boolean;
}

const RENTALS = ['ComputeContract', 'Infra', 'EphemeralInfra'];
const SERVER_FIELDS = [...Object.keys(SERVER_METADATA), 'deletionTimestamp', 'managedFields'];
/** In the output of `get`, these were written by controllers too, and would tie a copy to objects that it has no part in. */
const CONTROLLER_FIELDS = ['finalizers', 'ownerReferences'];

/** Every object in these texts, or a ManifestError with all that is wrong. */
export function parseManifests(files: { name: string; text: string }[], options: ReadOptions): Manifest[] {
  const objects = files.flatMap(({ name, text }) => parseDocuments(name, text)).flatMap(unlisted);
  const results = objects.map((object) => check(object, options));
  const manifests = results.filter((result): result is Manifest => !Array.isArray(result));
  const faults = [...results.filter((result) => Array.isArray(result)).flat(), ...repeats(manifests)];
  if (faults.length > 0) throw new ManifestError(faults);
  return manifests;
}

/** The items of a `List`, of a list as `get` prints it, or of a bare array. */
function unlisted(document: Located): Located[] {
  const { value, parts } = document;
  const isList = isJsonObject(value) && typeof value.kind === 'string' && value.kind.endsWith('List');
  const list = isList ? parts?.get('items') : document;
  return list?.parts && Array.isArray(list.value) ? [...list.parts.values()].flatMap(unlisted) : [document];
}

function check(source: Located, { workspace, pinned, namesOnly }: ReadOptions): Manifest | Fault[] {
  const { value, place } = source;
  const placed = (faults: FieldFault[]) =>
    faults.map(({ path, ...fault }) => ({ place: placeOf(source, path), field: fieldPath(path), ...fault }));
  if (!isJsonObject(value))
    return [
      {
        place,
        message: 'this is not an object',
        hint: 'A manifest has apiVersion, kind, metadata and spec.',
      },
    ];
  const kind = identify(value);
  if ('path' in kind) return placed([kind]);

  const declared = declaredIn(value, workspace);
  const { served: known, dropped } = withoutUnserved(kind, declared);
  const { served, warnings: placeholders } = withoutPlaceholders(known);
  const key = declared.metadata as Key;
  const { spec = {} } = served as { spec?: RentalSpec & { running?: boolean } };
  const identity = ['metadata.name', 'metadata.namespace'];
  const faults = schemaFaults(kind, served as typeof declared).filter(
    ({ path }) => !namesOnly || identity.includes(fieldPath(path)),
  );
  const isValid = faults.length === 0 && !namesOnly;
  const [isRental, isCluster] = [isValid && RENTALS.includes(kind.kind), isValid && kind.kind === 'Cluster'];
  if (isRental) faults.push(...rentalFaults(spec));
  if (pinned && key.namespace !== workspace) {
    faults.push({
      path: ['metadata', 'namespace'],
      message: `differs from -n ${workspace}`,
      hint: 'Leave out one of the two.',
    });
  }
  if (faults.length > 0) return placed(faults);

  const ignored = dropped.map((path) => ({ path, message: 'is not served by Tender, and is ignored' }));
  const warnings = placed([
    ...ignored,
    ...placeholders,
    ...(isRental ? rentalWarnings(spec) : []),
    ...(isCluster ? clusterWarnings(spec) : []),
  ]);
  return { kind, key: { namespace: key.namespace, name: key.name }, body: served, place, warnings };
}

/** The part of an object that is a person's to say. */
function declaredIn(
  { status: _, metadata, ...body }: JsonObject,
  namespace: string,
): { metadata: JsonObject } {
  const given = isJsonObject(metadata) ? metadata : {};
  const foreign = 'uid' in given ? [...SERVER_FIELDS, ...CONTROLLER_FIELDS] : SERVER_FIELDS;
  const own = Object.entries(given).filter(([field]) => !foreign.includes(field));
  return { ...body, metadata: { namespace, ...Object.fromEntries(own) } };
}

function repeats(manifests: Manifest[]): Fault[] {
  const first = new Map<string, string>();
  return manifests.flatMap(({ kind, key, place }) => {
    const id = [kind.kind, key.namespace, key.name].join('/');
    const earlier = first.get(id);
    if (!earlier) first.set(id, place);
    return earlier
      ? {
          place,
          field: 'metadata.name',
          message: `${kind.kind} "${key.name}" is at ${earlier} already`,
          hint: 'Rename or remove one.',
        }
      : [];
  });
}
