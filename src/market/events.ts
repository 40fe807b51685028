import type { StoredRecord, StrongRef } from '../atproto/records.ts';
import { hostKeysFault } from './host-keys.ts';
import { type EventType, isEventType, NSID } from './nsid.ts';
import type { Party } from './party.ts';
import { find, read } from './read.ts';
import { authorOf, collectionOf, invalid, linkTo, refOf, sameRef } from './refs.ts';
import { checkShape, type Envelope, type MarketRecord, type Receipt } from './shapes.ts';
import { type EventName, eventUris } from './uris.ts';
import { compose, type Draft, publishOnce } from './write.ts';

/** The tag of the `vm.onNetwork` whose address is a Tender tunnel. Other peers expect iroh in the untagged one. */
export const TUNNEL_TAG = 'tender-tunnel';

export type EventPayload = { [T in EventType]: Draft<T> & { $type: T } }[EventType];

/** A checked event. Compare `type` to narrow `payload`. */
export type MarketEvent<T extends EventType = EventType> = {
  [K in T]: { type: K; receipt: StrongRef; envelope: Envelope; payload: MarketRecord<K> };
}[T];

/**
 * A contract has one event of each type and tag. A repeat returns the first, whatever it says itself.
 *
 *     await publishEvent(party, { receipt, payload: { $type: NSID.delete, reason: 'released' } });
 */
export async function publishEvent(
  party: Party,
  { receipt, payload }: { receipt: StrongRef; payload: EventPayload },
): Promise<{ envelope: Envelope; payload: StrongRef }> {
  const [envelope] = (await publishEvents(party, receipt, [payload])) as [Envelope];
  return { envelope, payload: refOf(envelope.value.payload) };
}

/** Several events in one commit, so that a reader finds all or none. They must always be published together. */
export async function publishEvents(
  party: Party,
  receipt: StrongRef,
  payloads: readonly EventPayload[],
): Promise<Envelope[]> {
  const events = await Promise.all(payloads.map((payload) => composeEvent(party, receipt, payload)));
  const envelopes = events.map(({ envelope }) => envelope);
  const [first, ...others] = envelopes;
  if (!first) return [];
  const published = await publishOnce(party, first, [...events.map(({ record }) => record), ...others]);
  if (published === first) return envelopes;
  const earlier = await Promise.all(others.map(({ uri }) => find(party, NSID.event, uri)));
  return [published, ...earlier.filter((envelope) => envelope !== undefined)];
}

async function composeEvent(party: Party, receipt: StrongRef, payload: EventPayload) {
  const uris = eventUris(party.did, receipt, nameOf(payload));
  const request = 'request' in payload && payload.request ? linkTo(payload.request) : undefined;
  const draft = { ...payload, request };
  const record = await compose(party, payload.$type, uris.payload, draft);
  checkPayload(record);
  const fields = { receipt: linkTo(receipt), payload: linkTo(record) };
  return { record, envelope: await compose(party, NSID.event, uris.envelope, fields) };
}

/** One event of the contract with this receipt, if `author` has published it. */
export async function findEvent<T extends EventType>(
  party: Party,
  author: string,
  receipt: StrongRef,
  name: { type: T; tag?: string },
): Promise<MarketEvent<T> | undefined> {
  const envelope = await find(party, NSID.event, eventUris(author, receipt, name).envelope);
  if (!envelope) return undefined;
  if (!sameRef(envelope.value.receipt, receipt)) throw invalid(envelope, 'belongs to another contract');
  const event = await open(party, envelope, name.type);
  if (nameOf(event.payload.value).tag !== name.tag)
    throw invalid(envelope, 'holds an address with another tag');
  return event;
}

/**
 * An event that a peer announced, or undefined if it is of a type that Tender does not act on.
 * It comes from the right party to `event.receipt`. Whether that is one of our contracts is for the caller to check.
 */
export async function readEvent(party: Party, ref: StrongRef): Promise<MarketEvent | undefined> {
  const envelope = await read(party, NSID.event, ref);
  const type = collectionOf(envelope.value.payload);
  return isEventType(type) ? open(party, envelope, type) : undefined;
}

async function open<T extends EventType>(party: Party, envelope: Envelope, type: T): Promise<MarketEvent<T>> {
  const [receipt, payload] = await Promise.all([
    read(party, NSID.receipt, envelope.value.receipt),
    read(party, type, envelope.value.payload),
  ]);
  checkSender(envelope, receipt);
  checkPayload(payload);
  return { type, receipt: refOf(receipt), envelope, payload };
}

/** Only the requester asks for a guest's end, and only the bidder reports on it. */
export function checkSender(envelope: Envelope, receipt: Receipt): void {
  const type = collectionOf(envelope.value.payload);
  const [requester, bidder] = [authorOf(receipt.value.accept), authorOf(receipt)];
  const senders = !isEventType(type) ? [requester, bidder] : [type === NSID.delete ? requester : bidder];
  if (!senders.includes(authorOf(envelope)))
    throw invalid(envelope, 'is not from the party that may send it');
}

export function nameOf(payload: { $type: EventType; tag?: string }): EventName {
  return { type: payload.$type, tag: (payload.$type === NSID.onNetwork && payload.tag) || undefined };
}

function checkPayload(payload: StoredRecord<object>): void {
  if (collectionOf(payload) !== NSID.hostKeys) return;
  const fault = hostKeysFault(checkShape(NSID.hostKeys, payload).value.keys);
  if (fault) throw invalid(payload, fault);
}
