import type { Runtime } from '../control/runtime.ts';
import { MINUTE } from '../host/clock.ts';
import type { Kind, Resource } from '../kinds/kind.ts';
import type { Selector, WatchEvent } from '../store/store.ts';

export const BOOKMARK_INTERVAL = MINUTE;

interface Wish {
  selector: Selector;
  /** Default: now, beginning with an `ADDED` for each object that there is. */
  after?: string;
  /** Begin with those whatever `after` says, and mark their end with a bookmark. */
  initialEvents: boolean;
  bookmarks: boolean;
  /** 0 for none. */
  timeoutMs: number;
}

type Line = WatchEvent<Resource> | { type: 'BOOKMARK'; object: object };

/** What a watcher is sent. A bookmark gives it a version to resume from, though nothing that it watches has changed. */
export async function* watchLines(
  { store, clock }: Runtime,
  kind: Kind,
  { selector, after, initialEvents, bookmarks, timeoutMs }: Wish,
  gone: AbortSignal,
): AsyncGenerator<Line> {
  let resourceVersion = after ?? '';
  function bookmark(annotations?: object): Line {
    const object = {
      apiVersion: kind.apiVersion,
      kind: kind.kind,
      metadata: { resourceVersion, annotations },
    };
    return { type: 'BOOKMARK', object };
  }

  if (!after || initialEvents) {
    const list = await store.list(kind, selector);
    for (const object of list.items) yield { type: 'ADDED', object };
    ({ resourceVersion } = list);
    if (initialEvents) yield bookmark({ 'k8s.io/initial-events-end': 'true' });
  }

  const over = new AbortController();
  const end = () => over.abort();
  gone.addEventListener('abort', end);
  const caughtUp = (version: string) => (resourceVersion = version);
  const events = store.watch(kind, selector, resourceVersion, over.signal, caughtUp)[Symbol.asyncIterator]();
  let [bookmarkDue, wake] = [false, () => {}];
  const remind = (): (() => void) =>
    clock.after(BOOKMARK_INTERVAL, () => {
      [bookmarkDue, cancelReminder] = [true, remind()];
      wake();
    });
  let cancelReminder = bookmarks ? remind() : undefined;
  const cancelTimeout = timeoutMs ? clock.after(timeoutMs, end) : undefined;
  try {
    let pending: ReturnType<typeof events.next> | undefined;
    while (!gone.aborted) {
      const next = (pending ??= events.next());
      const result = await new Promise<Awaited<typeof next> | void>((resolve, reject) => {
        wake = resolve;
        next.then(resolve, reject);
      });
      if (result?.done) break;
      if (result) {
        pending = undefined;
        ({ resourceVersion } = result.value.object.metadata);
        yield result.value;
      }
      if (bookmarkDue) yield bookmark();
      bookmarkDue = false;
    }
    if (bookmarks) yield bookmark();
  } finally {
    cancelReminder?.();
    cancelTimeout?.();
    end();
    void events.return?.();
  }
}
