import type { StrongRef } from '../atproto/records.ts';
import { shorten } from '../control/conditions.ts';
import { Controller, type Result } from '../control/controller.ts';
import { backoff, MINUTE, SECOND, timestamp } from '../host/clock.ts';
import { messageOf, TenderError } from '../host/errors.ts';
import { shortHash } from '../host/hash.ts';
import { usesCalls } from '../kinds/delivery.ts';
import type { OwnerReference } from '../kinds/kind.ts';
import { StateSync } from '../kinds/state-sync.ts';
import { type EventPayload, nameOf, publishEvents } from '../market/events.ts';
import { NSID } from '../market/nsid.ts';
import { read } from '../market/read.ts';
import { authorOf, refOf } from '../market/refs.ts';
import type { Envelope } from '../market/shapes.ts';
import { isFinalRefusal, submitEvent } from '../market/submit.ts';
import { unlessExists } from '../store/store.ts';
import { type BidderOptions, metadataFor, selectorOf } from './context.ts';

/** About a quarter of an hour of them. A requester who stays away longer finds the event in our repo. */
const MAX_DELIVERY_ATTEMPTS = 20;

/** The contract that an event belongs to, and the object that the message lasts as long as. */
export interface Addressee {
  receipt: StrongRef;
  submitEventUrl?: string;
  owners?: OwnerReference[];
}

type EventKind = EventPayload['$type'];

/** Events for requesters: stored first, then published and announced until that has worked. */
export class Outbox {
  readonly controller: Controller<StateSync>;
  readonly #options: BidderOptions;

  constructor(options: BidderOptions) {
    this.#options = options;
    this.controller = new Controller(options.runtime, StateSync, {
      name: 'outbox',
      selector: { ...selectorOf(options.object), fields: 'status.phase!=Acked' },
      workers: 16,
      reconcile: (message) => this.#reconcile(message),
    });
  }

  find(receipt: StrongRef, type: EventKind, tag?: string): Promise<StateSync | undefined> {
    return this.#options.runtime.store.get(StateSync, this.#metadata(receipt, type, tag));
  }

  /** A message is known by its first event. A receipt gets one of each, and the earliest stands. One that is `held` waits for a `queue` without it. */
  async queue(
    { receipt, submitEventUrl, owners }: Addressee,
    records: [EventPayload, ...EventPayload[]],
    { held = false } = {},
  ): Promise<void> {
    const { store } = this.#options.runtime;
    const { manager } = this.controller;
    const { type: $type, tag } = nameOf(records[0]);
    const earlier = await this.find(receipt, $type, tag);
    if (earlier?.spec.suspend && !held)
      await store.patch(StateSync, earlier.metadata, { spec: { suspend: null } }, { manager });
    if (earlier) return;
    const metadata = { ...this.#metadata(receipt, $type, tag), ownerReferences: owners };
    const spec = {
      sink: { adapter: 'atproto.market.event' as const },
      idempotencyKey: idempotencyKey(receipt, $type, tag),
      payload: { receipt, submitEventUrl, records },
      suspend: held || undefined,
    };
    await store.create(StateSync, { metadata, spec }, { manager }).catch(unlessExists);
  }

  #metadata(receipt: StrongRef, type: EventKind, tag?: string) {
    const key = idempotencyKey(receipt, type, tag);
    return metadataFor(
      this.#options.object,
      `${key.slice(0, key.indexOf(':')).toLowerCase()}-${shortHash(key, 16)}`,
    );
  }

  async #reconcile(message: StateSync): Promise<Result> {
    const { party, runtime } = this.#options;
    const { spec, status } = message;
    if (spec.suspend || status.phase === 'Acked') return;
    const attempts = (status.attempts ?? 0) + 1;
    const attempt = { attempts, lastAttemptAt: timestamp(runtime.clock.now()) };
    let { acked } = status;
    let problem: unknown;
    try {
      const envelopes = await publishEvents(
        party,
        spec.payload.receipt,
        spec.payload.records as EventPayload[],
      );
      const calls = envelopes.map((envelope) => this.#announce(message, envelope));
      const announced = Promise.all(calls).catch((error: unknown) => void (problem = error));
      acked ??= await this.#readBack(envelopes[0] as Envelope);
      await announced;
    } catch (error) {
      problem = error;
    }
    const done = acked && (!problem || isFinalRefusal(problem) || attempts >= MAX_DELIVERY_ATTEMPTS);
    const phase = done ? 'Acked' : acked ? 'Delivering' : 'Pending';
    await this.controller.setStatus(message, {
      phase,
      acked,
      ...attempt,
      message: problem ? shorten(messageOf(problem)) : undefined,
    });
    if (!done) return { after: backoff(attempts - 1, SECOND / 2, MINUTE) };
  }

  async #announce({ spec: { payload } }: StateSync, envelope: Envelope): Promise<void> {
    const { party, object } = this.#options;
    if (!payload.submitEventUrl || !usesCalls(object.spec)) return;
    const receipt = await read(party, NSID.receipt, payload.receipt);
    await submitEvent(
      party,
      { did: authorOf(receipt.value.accept), service: payload.submitEventUrl },
      envelope,
    );
  }

  async #readBack(envelope: Envelope): Promise<StrongRef> {
    if ((await this.#options.party.repos.get(envelope.uri))?.cid === envelope.cid) return refOf(envelope);
    throw new TenderError('NotPublished', 'the repo does not hold the event that was written to it');
  }
}

function idempotencyKey(receipt: StrongRef, type: EventKind, tag?: string): string {
  return [type.slice(type.lastIndexOf('.') + 1), tag, receipt.uri].filter(Boolean).join(':');
}
