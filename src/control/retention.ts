import { delay, HOUR, MINUTE, timestamp } from '../host/clock.ts';
import { messageOf } from '../host/errors.ts';
import type { Kind, Resource } from '../kinds/kind.ts';
import type { Controller, Result, StatusOf } from './controller.ts';
import type { Runtime } from './runtime.ts';

/** Late calls and listeners may still want an object that has only just finished. */
export const ARCHIVE_AFTER = 2 * MINUTE;
/** What is due this soon has a timer. The archive is looked into twice as often. */
const SOON = HOUR;

type Finished = Resource & { status: { archivedUntil?: string } };

/**
 * Keeps finished objects for a time, and then deletes them. Meanwhile they are archived: a cache whose selector is
 * `UNARCHIVED` drops them, and the embedded store does not even read them. A new spec or a deletion brings one back.
 */
export class Retention<T extends Finished> {
  readonly #runtime: Runtime;
  readonly #kind: Kind<T>;
  readonly #controller: Controller<T>;

  constructor(runtime: Runtime, kind: Kind<T>, controller: Controller<T>) {
    this.#runtime = runtime;
    this.#kind = kind;
    this.#controller = controller;
  }

  /** The pass over an object that finished at `since`. */
  async keep(object: T, since: string, keepMs: number, { archive }: { archive: boolean }): Promise<Result> {
    const { store, clock } = this.#runtime;
    const { metadata, status } = object;
    const age = clock.now() - Date.parse(since);
    const left = keepMs - age;
    if (left <= 0) return void (await store.delete(this.#kind, metadata, { uid: metadata.uid }));
    if (left <= SOON || !archive) return { after: left };
    if (age < ARCHIVE_AFTER) return { after: ARCHIVE_AFTER - age };
    const archivedUntil = timestamp(Math.min(Date.parse(since) + keepMs, Date.UTC(9999, 0)));
    await this.#controller.setStatus(object, { ...status, archivedUntil } as StatusOf<T>);
  }

  /** Wakes the archived objects whose time is nearly up, until `signal` aborts. */
  async run(signal: AbortSignal): Promise<void> {
    const { store, clock, log } = this.#runtime;
    while (!signal.aborted) {
      const pause = delay(clock, SOON / 2, signal);
      try {
        const dueBy = timestamp(clock.now() + SOON);
        const { items } = await store.list(this.#kind, { ...this.#controller.selector, dueBy });
        for (const { metadata, status } of items) if (status.archivedUntil) this.#controller.wake(metadata);
      } catch (error) {
        log.warn({ kind: this.#kind.kind, error: messageOf(error) }, 'archive not read');
      }
      await pause;
    }
  }
}
