// The defaults and checks that a CRD cannot hold, since they are written as code.

import { hasReason, messageOf } from '../host/errors.ts';
import type * as z from '../host/zod.ts';
import type { Draft, Key, Kind, Resource } from '../kinds/kind.ts';
import { API_VERSION, FAULT_ANNOTATION } from '../kinds/names.ts';
import { invalid, validate } from '../kinds/validate.ts';
import { asStored } from './json.ts';
import { statusOf } from './kubernetes-client.ts';

/** Kubernetes has rules of its own for metadata, and more fields in it. */
const PLAIN_METADATA = {
  uid: '',
  resourceVersion: '',
  generation: 1,
  creationTimestamp: '2000-01-01T00:00:00Z',
};

export function isCustom({ apiVersion }: Kind): boolean {
  return apiVersion === API_VERSION;
}

/** A refusal by the CRD, in the words of the embedded store. */
export function reworded(kind: Kind, { name }: Key, error: unknown): unknown {
  const causes = statusOf(error).details?.causes;
  if (!hasReason(error, 'Invalid') || !causes) return error;
  const problems = causes.map(({ field = '', message = '' }) => ({
    field,
    message: message.replace(/^Invalid value: ("(\\.|[^"\\])*"|\S+): /, ''),
  }));
  return invalid(kind, name, problems);
}

/** Throws `Invalid`, or returns the object with its defaults. It looks at neither the metadata nor the status. */
export function check<T extends Resource>(kind: Kind<T>, object: Draft<unknown>): Draft<unknown> {
  if (!isCustom(kind)) return object;
  const { namespace, name } = object.metadata;
  const metadata = { ...PLAIN_METADATA, namespace, name };
  return validate(
    kind,
    asStored({ apiVersion: kind.apiVersion, kind: kind.kind, ...object, metadata, status: undefined }),
  );
}

/** An object that fails the checks is still there to be seen, mended or deleted. It is marked, and no controller acts on it. */
export function admitted<T extends Resource>(kind: Kind<T>, object: T): T {
  if (!isCustom(kind)) return object;
  const { metadata } = object;
  // A mark may have been written back, with the fault mended.
  delete metadata.annotations?.[FAULT_ANNOTATION];
  // A wrong status is no fault, since only a controller that goes on can put it right.
  const { status: written } = object as { status?: unknown };
  const status = (kind.schema as unknown as z.ZodObject).shape.status?.safeParse(written).data ?? written;
  try {
    return { ...(check(kind, object) as T), metadata, status };
  } catch (error) {
    const annotations = { ...metadata.annotations, [FAULT_ANNOTATION]: messageOf(error) };
    return { ...object, metadata: { ...metadata, annotations }, status };
  }
}
