import { randomUUID } from 'node:crypto';
import { type Clock, MINUTE } from '../host/clock.ts';
import { TenderError } from '../host/errors.ts';
import { Lru } from '../host/lru.ts';
import type { Resource } from '../kinds/kind.ts';

export interface Page {
  metadata: { resourceVersion: string; continue?: string; remainingItemCount?: number };
  items: Resource[];
}

interface Snapshot {
  items: Resource[];
  resourceVersion: string;
}

export const SNAPSHOT_LIFE = 5 * MINUTE;
const MAX_SNAPSHOTS = 32;

/** Long lists, a part at a time. Every page is of the list as it stood at the first. */
export class Pages {
  readonly #snapshots = new Lru<Snapshot>(MAX_SNAPSHOTS);
  readonly #clock: Clock;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** A limit of 0 is none. A token is good only at the path that gave it. */
  first(path: string, snapshot: Snapshot, limit: number): Page {
    const id = randomUUID();
    const page = pageOf(snapshot, id, 0, limit);
    if (page.metadata.continue) {
      this.#snapshots.set(path + id, snapshot);
      this.#forgetLater(path + id);
    }
    return page;
  }

  next(path: string, token: string, limit: number): Page {
    const [, id, offset] = /^([\da-f-]{36})\.(\d+)$/.exec(token) ?? [];
    if (!id) throw new TenderError('BadRequest', 'that is not a continue token');
    const snapshot = this.#snapshots.get(path + id);
    if (!snapshot) throw new TenderError('Expired', 'the continue token is too old: list again without it');
    return pageOf(snapshot, id, Number(offset), limit);
  }

  /** A method of its own, so that the timer holds on to no snapshot. */
  #forgetLater(id: string): void {
    this.#clock.after(SNAPSHOT_LIFE, () => this.#snapshots.delete(id));
  }
}

function pageOf({ items, resourceVersion }: Snapshot, id: string, offset: number, limit: number): Page {
  const end = limit ? offset + limit : items.length;
  const more = end < items.length && { continue: `${id}.${end}`, remainingItemCount: items.length - end };
  return { metadata: { resourceVersion, ...more }, items: items.slice(offset, end) };
}
