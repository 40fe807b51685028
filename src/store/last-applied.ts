// Client-side apply keeps each manifest in an annotation. Kubernetes lets kubectl move from that to server-side
// apply with no conflict, and keeps the annotation current so that it can move back.
import type { Kind, Resource } from '../kinds/kind.ts';
import { changes, type FieldSet, leavesOf, subtract } from './field-sets.ts';
import type { JsonObject } from './json.ts';

const ANNOTATION = 'kubectl.kubernetes.io/last-applied-configuration';

/** The fields that are still as the last client-side apply left them. */
export function lastApplied(kind: Kind, object: Resource): FieldSet | undefined {
  try {
    const manifest = JSON.parse(object.metadata.annotations?.[ANNOTATION] ?? '') as Resource;
    // With its defaults filled in, a list that nobody has touched compares equal.
    const filled = kind.schema.safeParse({ ...manifest, metadata: object.metadata }).data;
    return subtract(
      leavesOf(manifest),
      changes({ ...manifest, ...filled, metadata: manifest.metadata }, object),
    );
  } catch {
    return undefined;
  }
}

export function withLastApplied(written: JsonObject, manifest: Pick<Resource, 'metadata'>): JsonObject {
  const metadata = written.metadata as Resource['metadata'] | undefined;
  if (!metadata?.annotations?.[ANNOTATION]) return written;
  const annotations = { ...manifest.metadata.annotations, [ANNOTATION]: undefined };
  const text = `${JSON.stringify({ ...manifest, metadata: { ...manifest.metadata, annotations } })}\n`;
  return {
    ...written,
    metadata: { ...metadata, annotations: { ...metadata.annotations, [ANNOTATION]: text } },
  };
}
