import { TenderError } from '../host/errors.ts';
import type { Resource } from '../kinds/kind.ts';
import type { WatchEvent } from './store.ts';

/** `before` is absent on creation. On removal, `object` is the last state and `removed` is set. */
export interface Change {
  version: number;
  before?: Resource;
  object: Resource;
  removed?: true;
}

interface Interest {
  kind: string;
  after: number;
  matches(object: Resource): boolean;
  caughtUp?(resourceVersion: string): void;
}

/** How many changes are remembered. */
const HISTORY = 256;
/** How far behind a watcher can fall before it has to list again. */
export const MAX_BACKLOG = 10_000;

/** Committed changes, fanned out to watchers. */
export class ChangeFeed {
  readonly #history: Change[] = [];
  readonly #watchers = new Set<(change: Change) => void>();
  /** The history holds every change to a kind after its horizon, so a busy kind expires no watch of a quiet one. */
  readonly #horizons = new Map<string, number>();
  readonly #first: number;
  #latest: number;

  constructor(version: number) {
    this.#first = this.#latest = version;
  }

  publish(change: Change): void {
    this.#latest = change.version;
    this.#history.push(change);
    const forgotten = this.#history.length > HISTORY && this.#history.shift();
    if (forgotten) this.#horizons.set(forgotten.object.kind, forgotten.version);
    for (const watcher of this.#watchers) watcher(change);
  }

  async *watch<T>({ kind, after, matches, caughtUp }: Interest, signal: AbortSignal) {
    if (!(after >= (this.#horizons.get(kind) ?? this.#first) && after <= this.#latest)) throw expired();
    let backlog: WatchEvent<T>[] = [];
    let wake = () => {};
    let idle = false;
    const watcher = (change: Change) => {
      const type = change.version > after && change.object.kind === kind && eventType(change, matches);
      if (!type && idle) caughtUp?.(String(change.version));
      if (!type || backlog.length > MAX_BACKLOG) return;
      backlog.push({ type, object: change.object as T });
      idle = false;
      wake();
    };
    const onAbort = () => wake();
    this.#history.forEach(watcher);
    this.#watchers.add(watcher);
    signal.addEventListener('abort', onAbort);
    try {
      while (!signal.aborted) {
        if (backlog.length > MAX_BACKLOG) throw expired();
        const batch = backlog;
        backlog = [];
        if (batch.length === 0) {
          idle = true;
          caughtUp?.(String(this.#latest));
          await new Promise<void>((resolve) => (wake = resolve));
        }
        for (const event of batch) if (!signal.aborted) yield event;
      }
    } finally {
      this.#watchers.delete(watcher);
      signal.removeEventListener('abort', onAbort);
    }
  }
}

/** To a watcher, an object that starts or stops matching its selector is added or deleted. */
function eventType({ before, object, removed }: Change, matches: (object: Resource) => boolean) {
  const was = before !== undefined && matches(before);
  const is = !removed && matches(object);
  if (is) return was ? 'MODIFIED' : 'ADDED';
  return was ? 'DELETED' : undefined;
}

function expired(): TenderError {
  return new TenderError('Expired', 'the changes since that resource version are no longer known');
}
