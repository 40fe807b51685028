import { kindNamed } from '../client/kinds.ts';
import { Objects } from '../client/objects.ts';
import { hasReason, TenderError } from '../host/errors.ts';
import { didYouMean } from '../manifests/suggest.ts';
import { Glance } from './glance.ts';

/** If the error is that no object has some name, adds the nearest name that one does have. */
export async function withLikelyName(error: unknown, workspace?: string): Promise<unknown> {
  if (!hasReason(error, 'NotFound')) return error;
  const { kind, name } = (error.cause as { details?: { kind?: string; name?: string } })?.details ?? {};
  if (!kind || !name) return error;
  try {
    const api = new Glance({ workspace });
    const { rows } = await new Objects(api, await kindNamed(api, kind)).table({});
    const names = rows.map(({ object }) => object.metadata.name);
    return new TenderError(error.reason, error.message, { next: didYouMean(name, names, error.next) });
  } catch {
    return error;
  }
}
