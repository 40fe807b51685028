import { timestamp } from '../host/clock.ts';
import { messageOf } from '../host/errors.ts';
import { shortHash } from '../host/hash.ts';
import { Event } from '../kinds/event.ts';
import { ownedBy, type Resource } from '../kinds/kind.ts';
import { GROUP } from '../kinds/names.ts';
import { shorten } from './conditions.ts';
import type { Runtime } from './runtime.ts';

/**
 * Leaves a warning where `tender why` finds it. An object has one event for each reason, which counts
 * repeats and keeps the latest message. It never throws: a lost event must not fail the work.
 */
export async function recordWarning(
  runtime: Runtime,
  about: Resource,
  reason: string,
  message: string,
): Promise<void> {
  const { store, clock, log } = runtime;
  const { apiVersion, kind } = about;
  const { namespace, name, uid } = about.metadata;
  const key = { namespace, name: `${kind.toLowerCase()}.${shortHash(uid + reason, 16)}` };
  const now = timestamp(clock.now());
  try {
    const earlier = await store.get(Event, key);
    const event = {
      metadata: { ...key, ownerReferences: [ownedBy(about)] },
      involvedObject: { apiVersion, kind, namespace, name, uid },
      type: 'Warning' as const,
      reason,
      message: shorten(message),
      count: (earlier?.count ?? 0) + 1,
      firstTimestamp: earlier?.firstTimestamp ?? now,
      lastTimestamp: now,
    };
    await store.apply(Event, event, { manager: `${GROUP}/events`, force: true });
  } catch (error) {
    log.warn({ kind, name, reason, error: messageOf(error) }, 'event not recorded');
  }
}
