import { isDeepStrictEqual } from 'node:util';
import { hasReason } from '../host/errors.ts';
import type { Resource } from '../kinds/kind.ts';
import { type Fault, ManifestError } from '../kinds/manifest-fault.ts';
import type { Manifest } from './read.ts';

/** Where manifests go. */
export interface Destination {
  find(manifest: Manifest): Promise<Resource | undefined>;
  /** Applies it as a dry run. */
  rehearse(manifest: Manifest): Promise<Resource>;
  /** The command that deletes an object, for a reader who has commands. */
  removal?(object: Resource): string;
}

/** A manifest that the server has said it would take. */
export interface Rehearsal {
  manifest: Manifest;
  result: Resource;
  change: 'created' | 'configured' | 'unchanged';
}

/** The server sees every object before it stores any, so that one which it refuses changes nothing. */
export async function rehearseAll(destination: Destination, manifests: Manifest[]): Promise<Rehearsal[]> {
  const [rehearsed, faults]: [Rehearsal[], Fault[]] = [[], []];
  for (const manifest of manifests) {
    const { kind, key, place } = manifest;
    const before = await destination.find(manifest);
    const remove = before && destination.removal?.(before);
    if (before?.metadata.deletionTimestamp) {
      faults.push({
        place,
        message: `${kind.kind.toLowerCase()}/${key.name} is being deleted`,
        hint: remove ? `Wait for that with: ${remove}` : 'Wait until it has gone.',
      });
    }
    try {
      const result = await destination.rehearse(manifest);
      rehearsed.push({ manifest, result, change: changeOf(before, result) });
    } catch (error) {
      if (!hasReason(error, 'Invalid', 'BadRequest', 'RequestEntityTooLarge')) throw error;
      const replace = remove ? `To replace it, first run: ${remove}` : 'To replace it, delete it first.';
      faults.push({ place, message: error.message, hint: error.next ?? (before && replace) });
    }
  }
  if (faults.length > 0) throw new ManifestError(faults);
  return rehearsed;
}

function changeOf(before: Resource | undefined, after: Resource): Rehearsal['change'] {
  const declared = ({ metadata }: Resource) => [metadata.generation, metadata.labels, metadata.annotations];
  if (!before) return 'created';
  return isDeepStrictEqual(declared(before), declared(after)) ? 'unchanged' : 'configured';
}
