import { setMaxListeners } from 'node:events';
import { type Clock, delay, SECOND } from '../../host/clock.ts';
import type { Log } from '../../host/log.ts';
import type { StreamStatus } from '../../kinds/delivery.ts';
import type { Http } from '../../net/http.ts';
import type { StrongRef } from '../records.ts';
import { CursorFile } from './cursors.ts';
import { Hints } from './hints.ts';
import { type Source, Subscription } from './subscription.ts';

/** Cursors are stored this long after a hint was acted on, so that a burst makes one write. */
const SAVE_DELAY = 5 * SECOND;
/** The least time between catch-ups that only a suspicion calls for. */
const SUSPICION_INTERVAL = 30 * SECOND;
const CONNECTING_TIME = 2 * SECOND;

/** The streams of one party, and the folder for their cursors. */
export interface Streams {
  sources: Source[];
  dir: string;
}

export interface Consumer {
  collections: readonly string[];
  /** Asked of every hint, so it must be cheap. */
  wants(hint: StrongRef): boolean;
  /** Fetches and checks the record. It throws to be tried again, and may be given the same hint twice. */
  take(hint: StrongRef): Promise<void>;
  /** Whether this author's bursts are worth queueing. No stranger may be able to make it slow, and it never rejects. */
  trusts(did: string): Promise<boolean>;
  /** Reads from the repos what the streams missed or, if not `surely`, may have. */
  catchUp(surely: boolean): void;
  report(streams: StreamStatus[]): void;
}

/** Follows streams until `signal` aborts. Resolves once each is connected or down, or has had a moment to be. */
export async function followStreams(
  { sources, dir }: Streams,
  consumer: Consumer,
  { http, clock, log, signal }: { http: Http; clock: Clock; log: Log; signal: AbortSignal },
): Promise<void> {
  const file = new CursorFile(dir, log);
  const stored = file.read();
  const save = () =>
    file.write(Object.fromEntries(subscriptions.map(({ status, cursor }) => [keyOf(status), cursor])));
  // First of the listeners, so that work which the stop cuts short does not count as done.
  signal.addEventListener('abort', save);
  setMaxListeners(0, signal);
  const saveSoon = batched(clock, SAVE_DELAY, signal, save);
  const suspect = batched(clock, SUSPICION_INTERVAL, signal, () => consumer.catchUp(false));
  const hints = new Hints({
    clock,
    log,
    signal,
    take: consumer.take,
    trusts: consumer.trusts,
    dropped: suspect,
  });
  const connected = new AbortController();

  function changed(): void {
    const statuses = subscriptions.map(({ status }) => status);
    consumer.report(statuses);
    if (statuses.every(({ state }) => state !== 'Connecting')) connected.abort();
  }

  const subscriptions = [...new Map(sources.map((source) => [keyOf(source), source]))].map(
    ([key, source]) =>
      new Subscription(source, stored[key], {
        http,
        clock,
        log,
        signal,
        collections: consumer.collections,
        act: (hint) => (consumer.wants(hint) ? hints.add(hint).then(saveSoon) : undefined),
        missed: (surely) => (surely ? consumer.catchUp(true) : suspect()),
        changed,
      }),
  );
  for (const subscription of subscriptions) void subscription.run();
  changed();
  await delay(clock, CONNECTING_TIME, connected.signal);
}

function keyOf({ protocol, url }: Source): string {
  return `${protocol} ${url}`;
}

/** A function that has `work` done `ms` later, once for all calls meanwhile. */
function batched(clock: Clock, ms: number, signal: AbortSignal, work: () => void): () => void {
  let isDue = false;
  return () => {
    if (isDue) return;
    isDue = true;
    void delay(clock, ms, signal).then(() => {
      isDue = false;
      if (!signal.aborted) work();
    });
  };
}
