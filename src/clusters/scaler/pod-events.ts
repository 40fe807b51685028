import { timestamp } from '../../host/clock.ts';
import { messageOf } from '../../host/errors.ts';
import { shortHash } from '../../host/hash.ts';
import { unlessExists } from '../../store/store.ts';
import { TenantEvent } from '../kubernetes.ts';
import { AS_TENDER, type TenantView } from '../tenant-view.ts';
import type { Decision } from './types.ts';

type Waiting = Decision['waiting'][number];

/** So that a burst of pods does not become a burst of writes. The rest follow in later passes. */
const MAX_AT_ONCE = 50;

/** Tells each waiting pod why, once for each reason, where `kubectl describe pod` shows it. */
export class PodEvents {
  readonly #told = new WeakMap<TenantView, Set<string>>();

  /** Resolves to whether there is more to tell. */
  async tell(view: TenantView, waiting: readonly Waiting[]): Promise<boolean> {
    const idOf = ({ pod, reason }: Waiting) => `${pod.metadata.uid} ${reason}`;
    const earlier = this.#told.get(view);
    const told = new Set(waiting.map(idOf).filter((id) => earlier?.has(id)));
    this.#told.set(view, told);
    const untold = waiting.filter((each) => !told.has(idOf(each)));
    const now = timestamp(view.runtime.clock.now());

    const writes = untold.slice(0, MAX_AT_ONCE).map(async (each) => {
      const { namespace, name, uid } = each.pod.metadata;
      const event = {
        metadata: { namespace, name: `tender.${shortHash(idOf(each), 16)}` },
        involvedObject: { apiVersion: 'v1', kind: 'Pod', namespace, name, uid },
        source: { component: 'tender-scaler' },
        type: each.node || each.reason === 'Renting' ? ('Normal' as const) : ('Warning' as const),
        reason: each.reason,
        message: [each.message, each.next].filter(Boolean).join('. '),
        count: 1,
        firstTimestamp: now,
        lastTimestamp: now,
      };
      told.add(idOf(each));
      await view.tenant.store.create(TenantEvent, event, AS_TENDER).catch(unlessExists);
    });
    // A lost event must not hold up a node.
    await Promise.all(writes).catch((error: unknown) =>
      view.runtime.log.warn({ error: messageOf(error) }, 'pod event not recorded'),
    );
    return untold.length > MAX_AT_ONCE;
  }
}
