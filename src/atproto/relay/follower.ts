import { setImmediate as nextTurn } from 'node:timers/promises';
import { backoff, delay, SECOND } from '../../host/clock.ts';
import { hasReason } from '../../host/errors.ts';
import * as z from '../../host/zod.ts';
import { takePulse } from '../../net/pulse.ts';
import { type Frame, MAX_FRAME_BYTES, readFrame, SUBSCRIBE_REPOS } from '../firehose/frames.ts';
import { allPages } from '../pages.ts';
import { Did } from '../syntax.ts';
import { parseReply, query, xrpcUrl } from '../xrpc.ts';
import type { News } from './catalog.ts';
import { Inbox } from './inbox.ts';
import { newsOf } from './news.ts';
import { Repair, type SourceParts } from './repair.ts';

/** Long enough for a rental in the same process to be over before we spend time on its commits. */
const BATCH_DELAY = 500;

const RepoPage = z.object({
  repos: z.array(z.object({ did: Did, rev: z.string(), active: z.boolean().default(true) })),
  cursor: z.string().nullish(),
});

/** Reads one PDS's firehose into the catalog until `signal` aborts. It batches while nobody is waiting. */
export class Follower {
  readonly #parts: SourceParts;
  readonly #isAwaited: () => boolean;
  readonly #repair: Repair;
  #failures = 0;
  #batch: { hurry: AbortController; done: Promise<void> } | undefined;

  constructor(parts: SourceParts, isAwaited: () => boolean) {
    this.#parts = parts;
    this.#isAwaited = isAwaited;
    this.#repair = new Repair(parts);
    parts.signal.addEventListener('abort', () => this.#batch?.hurry.abort());
  }

  async run(): Promise<void> {
    const { clock, log, signal } = this.#parts;
    while (!signal.aborted) {
      await this.#follow().catch((err: unknown) => {
        if (!signal.aborted) log.warn({ err }, 'lost a firehose');
      });
      await delay(clock, backoff(this.#failures++, 100, 30 * SECOND), signal);
    }
  }

  /** Takes in the batch that is gathering, without further delay. Never rejects. */
  async flush(): Promise<void> {
    this.#batch?.hurry.abort();
    await this.#batch?.done.catch(() => {});
  }

  async #follow(): Promise<void> {
    const { source, isInProcess, catalog, http, clock, log, signal } = this.#parts;
    this.#repair.start();
    const url = xrpcUrl(source, SUBSCRIBE_REPOS, { cursor: catalog.cursor(source) });
    const socket = await http.socket(url, { maxPayload: MAX_FRAME_BYTES });
    const hangUp = () => socket.terminate();
    signal.addEventListener('abort', hangUp);
    if (!isInProcess) {
      takePulse(socket, clock, {
        silent() {
          log.warn({}, 'a firehose went silent');
          hangUp();
        },
      });
    }
    try {
      const inbox = new Inbox(socket);
      while (!signal.aborted && (await inbox.filled())) {
        const hurry = new AbortController();
        if (this.#isAwaited() || inbox.isFull || signal.aborted) hurry.abort();
        const done = delay(clock, BATCH_DELAY, hurry.signal).then(() => this.#ingest(inbox.take()));
        this.#batch = { hurry, done };
        await done;
      }
    } finally {
      signal.removeEventListener('abort', hangUp);
      hangUp();
    }
  }

  async #ingest(messages: readonly Buffer[]): Promise<void> {
    const { source, catalog, signal } = this.#parts;
    const start = catalog.cursor(source);
    const batch: News[][] = [];
    let cursor = start;
    for (const frame of messages.map(readFrame)) {
      // Checking a signature holds the event loop, so let requests through in between.
      await nextTurn();
      if (signal.aborted) return;
      const { seq, name, error } = frame.body;
      const wasReset = frame.type === 'error' && error === 'FutureCursor';
      const hasLoss = wasReset || (frame.type === '#info' && name === 'OutdatedCursor');
      batch.push(await (hasLoss ? this.#survey() : this.#judge(frame)));
      if (wasReset) cursor = 0;
      else if (typeof seq === 'number') cursor = Math.max(cursor, seq);
    }
    await catalog.record(source, batch.flat(), cursor);
    if (cursor > start) this.#failures = 0;
    this.#repair.start();
  }

  async #judge(frame: Frame): Promise<News[]> {
    try {
      return await newsOf(this.#parts.directory, frame);
    } catch (err) {
      if (!hasReason(err, 'InvalidReply', 'InvalidCommit')) throw err;
      this.#parts.log.warn({ err, seq: frame.body.seq }, 'dropped an invalid event');
      return [];
    }
  }

  /** Events are gone for good, so ask where every repo stands. */
  #survey(): Promise<News[]> {
    const { source, http } = this.#parts;
    return allPages(`the list of repos at ${source}`, async (cursor) => {
      const reply = await query(http, source, 'com.atproto.sync.listRepos', { limit: 1000, cursor });
      const page = parseReply(RepoPage, reply);
      const active = page.repos.filter((repo) => repo.active);
      return {
        items: active.map(({ did, rev }): News => ({ kind: 'revision', did, rev })),
        cursor: page.cursor,
      };
    });
  }
}
