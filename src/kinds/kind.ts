import * as z from '../host/zod.ts';
import { dnsLabel, name, time } from './fields.ts';
import { API_VERSION } from './names.ts';

// A CRD takes these patterns without their flags, so they spell out both cases.
export const qualifiedName = z
  .string()
  .regex(
    /^([a-zA-Z0-9.-]{1,253}\/)?[a-zA-Z0-9]([-\w.]{0,61}[a-zA-Z0-9])?$/,
    'expected a name such as example.com/key',
  );

export const labelValue = z
  .string()
  .regex(/^([a-zA-Z0-9]([-\w.]{0,61}[a-zA-Z0-9])?)?$/, 'use up to 63 letters, digits, "-", "_" and "."');

const ownerReference = z.strictObject({
  apiVersion: z.string(),
  kind: z.string(),
  name: z.string(),
  uid: z.string(),
  controller: z.boolean().optional(),
  blockOwnerDeletion: z.boolean().optional(),
});
export type OwnerReference = z.output<typeof ownerReference>;

export const managedFieldsEntry = z.strictObject({
  manager: z.string(),
  operation: z.enum(['Apply', 'Update']),
  apiVersion: z.string(),
  subresource: z.literal('status').optional(),
  fieldsType: z.literal('FieldsV1'),
  fieldsV1: z.record(z.string(), z.unknown()),
});
export type ManagedFieldsEntry = z.output<typeof managedFieldsEntry>;

export const metadata = z.strictObject({
  name,
  generateName: z.string().max(253).optional(),
  namespace: dnsLabel,
  uid: z.string(),
  resourceVersion: z.string(),
  generation: z.int(),
  creationTimestamp: time,
  deletionTimestamp: time.optional(),
  labels: z.record(qualifiedName, labelValue).optional(),
  annotations: z.record(qualifiedName, z.string()).optional(),
  finalizers: z.array(qualifiedName).optional(),
  ownerReferences: z.array(ownerReference).optional(),
  managedFields: z.array(managedFieldsEntry).optional(),
});
export type Metadata = z.output<typeof metadata>;

/** Where an object is. A workspace is a namespace. */
export type Key = Pick<Metadata, 'namespace' | 'name'>;

export interface Resource {
  apiVersion: string;
  kind: string;
  metadata: Metadata;
}

export interface Kind<T extends Resource = Resource, Input = unknown> {
  apiVersion: string;
  kind: string;
  plural: string;
  shortNames: string[];
  description: string;
  schema: z.ZodType<T>;
  /** The cells of a table row, by heading, beside the name and the age. */
  columns: Record<string, Cell<T>>;
  /** Its objects are in no workspace, and so have the namespace ''. */
  clusterScoped?: boolean;
  /** What a field selector may name, beside the name and the namespace. */
  selectable?: string[];
  /** If given, the only fields of the spec that may change after creation. */
  mutable?: string[];
  /** Fields that other implementations serve, such as `spec.tunnels[].server`. They are dropped with a warning. */
  unserved?: string[];
  /**
   * Objects that are served in part, by path, and take anything: a field that the schema lacks is dropped with a
   * warning, and so is the whole object if the rest does not fit.
   */
  partlyServed?: Record<string, z.ZodObject>;
  /** Never set: carries the type of what a writer supplies, before defaults. */
  input?: Input;
}

// Written as a method, so that any kind can stand in for a Kind<Resource>.
type Cell<T> = { cell(object: T, now: number): string | number | boolean | undefined }['cell'];

export type ObjectOf<K> = K extends Kind<infer T> ? T : never;

/** What a writer supplies to create or apply an object. */
export type Draft<Input> = Input & { metadata: Key & Partial<Metadata> };

type Body<Fields extends z.ZodRawShape> = z.ZodObject<Fields, z.core.$strict>;

/** The one definition of a kind, from which its types, validation, defaults and tables come. */
export function defineKind<Fields extends z.ZodRawShape>(
  definition: Omit<
    Kind<Resource & z.output<Body<Fields>>>,
    'apiVersion' | 'shortNames' | 'schema' | 'input'
  > & {
    apiVersion?: string;
    shortNames?: string[];
    fields: Fields;
    /** For a kind whose names have a rule of their own. */
    name?: z.ZodString;
  },
): Kind<Resource & z.output<Body<Fields>>, z.input<Body<Fields>>> {
  const { apiVersion = API_VERSION, shortNames = [], fields, name: rule, ...rest } = definition;
  const schema = z.strictObject({
    apiVersion: z.literal(apiVersion),
    kind: z.literal(rest.kind),
    metadata:
      rule || rest.clusterScoped
        ? metadata.extend({ name: rule ?? name, namespace: rest.clusterScoped ? z.literal('') : dnsLabel })
        : metadata,
    ...fields,
  });
  return { ...rest, apiVersion, shortNames, schema: schema as z.ZodType<Resource & z.output<Body<Fields>>> };
}

/** The reference that makes an object go when `owner` does. */
export function ownedBy(owner: Resource): OwnerReference {
  const { apiVersion, kind, metadata } = owner;
  return { apiVersion, kind, name: metadata.name, uid: metadata.uid, controller: true };
}

export function isOwnedBy(object: Resource, owner: Resource): boolean {
  return object.metadata.ownerReferences?.some(({ uid }) => uid === owner.metadata.uid) ?? false;
}

/** The key of the object that controls this one. */
export function ownerKey({ metadata }: Resource): Key | undefined {
  const owner = metadata.ownerReferences?.find(({ controller }) => controller);
  return owner && { namespace: metadata.namespace, name: owner.name };
}

export function keyText({ namespace, name }: Key): string {
  return `${namespace}/${name}`;
}
