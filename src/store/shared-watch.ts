import { backoff, type Clock, delay, SECOND } from '../host/clock.ts';
import { hasReason, messageOf, Outage } from '../host/errors.ts';
import type { Log } from '../host/log.ts';
import { keyText, type Resource } from '../kinds/kind.ts';
import { ChangeFeed } from './change-feed.ts';
import type { WatchEvent } from './store.ts';

const LONGEST_RETRY = 10 * SECOND;

/** All the objects of one kind. */
export interface Source<T> {
  kind: string;
  listAt(version: string): Promise<T[]>;
  watch(
    version: string,
    signal: AbortSignal,
    caughtUp: (version: string) => void,
  ): AsyncIterable<WatchEvent<T>>;
}

/** One unbroken run of changes. It ends when its last follower goes, or with the error that ends them all. */
interface Run {
  feed: ChangeFeed;
  latest: number;
  followers: Set<AbortController>;
  stop: AbortController;
  error?: unknown;
}

/**
 * One watch on the server, however many follow it. It reconnects with backoff, and its followers hear only of
 * `Expired`. Each joins at a version of its own, which rests on the versions of one kind being rising numbers.
 */
export class SharedWatch<T extends Resource> {
  readonly #source: Source<T>;
  readonly #clock: Clock;
  readonly #log: Log;
  #run: Run | undefined;

  constructor(source: Source<T>, clock: Clock, log: Log) {
    this.#source = source;
    this.#clock = clock;
    this.#log = log;
  }

  async *follow(version: string, matches: (object: Resource) => boolean, signal: AbortSignal) {
    const run = (this.#run ??= this.#start(version));
    const follower = new AbortController();
    const leave = () => {
      follower.abort();
      run.followers.delete(follower);
      if (run.followers.size === 0) this.#end(run);
    };
    run.followers.add(follower);
    signal.addEventListener('abort', leave);
    try {
      if (signal.aborted) return;
      // A list may be ahead of the watch.
      const after = Number(version);
      const interest = { kind: this.#source.kind, after: Math.min(after, run.latest), matches };
      for await (const event of run.feed.watch<T>(interest, follower.signal))
        if (Number(event.object.metadata.resourceVersion) > after) yield event;
      if (run.error && !signal.aborted) throw run.error;
    } finally {
      signal.removeEventListener('abort', leave);
      leave();
    }
  }

  close(): void {
    this.#run?.stop.abort();
  }

  #start(version: string): Run {
    const latest = Number(version);
    const run: Run = {
      feed: new ChangeFeed(latest),
      latest,
      followers: new Set(),
      stop: new AbortController(),
    };
    this.#pump(run).catch((error: unknown) => this.#end(run, error));
    return run;
  }

  #end(run: Run, error?: unknown): void {
    if (this.#run === run) this.#run = undefined;
    run.error ??= error;
    run.stop.abort();
    for (const follower of run.followers) follower.abort();
  }

  async #pump(run: Run): Promise<void> {
    const { signal } = run.stop;
    /** A selector needs an object's earlier labels, to tell whether it has just begun or ceased to match. */
    let known: Map<string, Resource> | undefined;
    /** Bookmarks move it on, so that a quiet kind can resume long after its last change. */
    let version = String(run.latest);
    const caughtUp = (later: string) => (version = later);
    for (let failures = 0; !signal.aborted; failures++) {
      const began = this.#clock.now();
      try {
        known ??= new Map(
          (await this.#source.listAt(version)).map((each) => [keyText(each.metadata), outline(each)]),
        );
        for await (const { type, object } of this.#source.watch(version, signal, caughtUp)) {
          const [key, removed] = [keyText(object.metadata), type === 'DELETED' || undefined];
          version = object.metadata.resourceVersion;
          run.latest = Number(version);
          run.feed.publish({ version: run.latest, before: known.get(key), object, removed });
          if (removed) known.delete(key);
          else known.set(key, outline(object));
        }
      } catch (error) {
        if (signal.aborted) return;
        if (hasReason(error, 'Expired', 'BadRequest')) throw error;
        if (this.#clock.now() - began >= LONGEST_RETRY) failures = 0;
        if (error instanceof Outage) await error.over;
        else this.#log.warn({ kind: this.#source.kind, error: messageOf(error) }, 'watch failed');
      }
      await delay(this.#clock, backoff(failures, 250, LONGEST_RETRY), signal);
    }
  }
}

/** It has no status, so a selector on that must be one that an absent field passes, or it would never see an object leave. */
function outline({ apiVersion, kind, metadata }: Resource): Resource {
  return { apiVersion, kind, metadata: { ...metadata, annotations: undefined, managedFields: undefined } };
}
