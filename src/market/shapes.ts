import { type BaseSchema, type InferInput, safeParse } from '@atcute/lexicons/validations';
import type { StoredRecord, StrongRef } from '../atproto/records.ts';
import { HOUR } from '../host/clock.ts';
import * as lexicon from './generated/index.ts';
import { isEventType, NSID } from './nsid.ts';
import { authorOf, collectionOf, invalid } from './refs.ts';

const schemas = {
  [NSID.vm]: lexicon.ComPublicdomainrelayTempComputeVm.mainSchema,
  [NSID.wifConfig]: lexicon.ComPublicdomainrelayTempComputeConfigWifSimple.mainSchema,
  [NSID.rfp]: lexicon.ComPublicdomainrelayTempMarketRfp.mainSchema,
  [NSID.bid]: lexicon.ComPublicdomainrelayTempMarketBid.mainSchema,
  [NSID.freeTerms]: lexicon.ComPublicdomainrelayTempMarketBidsFree.mainSchema,
  [NSID.x402Terms]: lexicon.ComPublicdomainrelayTempMarketBidsX402.mainSchema,
  [NSID.accept]: lexicon.ComPublicdomainrelayTempMarketAccept.mainSchema,
  [NSID.receipt]: lexicon.ComPublicdomainrelayTempMarketReceipt.mainSchema,
  [NSID.event]: lexicon.ComPublicdomainrelayTempMarketEvent.mainSchema,
  [NSID.offering]: lexicon.ComPublicdomainrelayTempMarketOffering.mainSchema,
  [NSID.heartbeat]: lexicon.ComPublicdomainrelayTempMarketHeartbeat.mainSchema,
  [NSID.lease]: lexicon.ComPublicdomainrelayTempMarketLease.mainSchema,
  [NSID.renewal]: lexicon.ComPublicdomainrelayTempMarketRenewal.mainSchema,
  [NSID.relays]: lexicon.ComPublicdomainrelayTempMarketRelays.mainSchema,
  [NSID.keyBinding]: lexicon.ComPublicdomainrelayTempBadgeBlueKeys.mainSchema,
  [NSID.onNetwork]: lexicon.ComPublicdomainrelayTempComputeEventsVmOnNetwork.mainSchema,
  [NSID.hostKeys]: lexicon.ComPublicdomainrelayTempComputeEventsVmHostKeys.mainSchema,
  [NSID.sandbox]: lexicon.ComPublicdomainrelayTempComputeEventsVmSandbox.mainSchema,
  [NSID.delete]: lexicon.ComPublicdomainrelayTempComputeEventsVmDelete.mainSchema,
  [NSID.terminated]: lexicon.ComPublicdomainrelayTempComputeEventsVmTerminated.mainSchema,
  [NSID.vouch]: lexicon.ShTangledGraphVouch.mainSchema,
  [NSID.endorsement]: lexicon.LinkIdentEndorsement.mainSchema,
  [NSID.association]: lexicon.ComPublicdomainrelayTempMarketAssociation.mainSchema,
  [NSID.rbac]: lexicon.ComFedproxyRbac.mainSchema,
};

/** A generated type with its DIDs, URIs and CIDs as plain strings. */
export type Plain<T> = T extends string ? string : T extends object ? { [K in keyof T]: Plain<T[K]> } : T;

export type Collection = keyof typeof schemas;

/** What the author of a record chooses. */
export type Fields<C extends Collection> = Plain<
  Omit<InferInput<(typeof schemas)[C]>, '$type' | 'signatures'>
>;

export type Value<C extends Collection> = Fields<C> & { $type: C };
export type MarketRecord<C extends Collection> = StoredRecord<Value<C>>;

export type Vm = Fields<typeof NSID.vm>;
export type Rfp = MarketRecord<typeof NSID.rfp>;
export type Bid = MarketRecord<typeof NSID.bid>;
export type Accept = MarketRecord<typeof NSID.accept>;
export type Receipt = MarketRecord<typeof NSID.receipt>;
export type Envelope = MarketRecord<typeof NSID.event>;

/** What a `compute.vm` asks for by leaving a size out. */
export const VM_DEFAULTS = { cpus: 2, mem: '4G', disk: '50G' } as const;

/** Of a `compute.vm` that names no expiry. */
export const DEFAULT_LIFETIME = 24 * HOUR;

const TERMS = [NSID.freeTerms, NSID.x402Terms] as const;

const SIGNED: readonly string[] = [
  NSID.rfp,
  NSID.bid,
  ...TERMS,
  NSID.accept,
  NSID.receipt,
  NSID.event,
  NSID.lease,
];

/** Where each ref may point: into which collections, and whether only into the author's own repo. */
const REFS: Record<string, Record<string, { into?: readonly string[]; own?: true }>> = {
  [NSID.rfp]: { payload: { into: [NSID.vm] }, policies: {} },
  [NSID.bid]: {
    rfp: { into: [NSID.rfp] },
    payload: { into: TERMS, own: true },
    config: { into: [NSID.wifConfig], own: true },
  },
  [NSID.accept]: { rfp: { into: [NSID.rfp], own: true }, bid: { into: [NSID.bid] } },
  [NSID.receipt]: {
    rfp: { into: [NSID.rfp] },
    bid: { into: [NSID.bid], own: true },
    accept: { into: [NSID.accept] },
    payload: { into: [NSID.vm] },
  },
  [NSID.event]: { receipt: { into: [NSID.receipt] }, payload: { own: true } },
  [NSID.lease]: { receipt: { into: [NSID.receipt] } },
  [NSID.association]: { contract: { into: [NSID.accept] } },
  [NSID.terminated]: { request: { into: [NSID.delete] } },
};

export function isCollection(nsid: string): nsid is Collection {
  return Object.hasOwn(schemas, nsid);
}

export function isSigned(collection: string): boolean {
  return SIGNED.includes(collection) || isEventType(collection);
}

/** Checks a record's collection, lexicon shape and refs. Returns it untouched, since hashes cover unknown fields too. */
export function checkShape<C extends Collection>(
  collection: C,
  record: StoredRecord<object>,
): MarketRecord<C> {
  if (collectionOf(record) !== collection) throw invalid(record, `is not a ${collection}`);
  const fault = shapeFault(schemas[collection], withoutSignatures(record.value));
  if (fault) throw invalid(record, `is malformed: ${fault}`);
  for (const { field, ref } of refsIn(record)) {
    const { into, own } = REFS[collection]?.[field] ?? {};
    const target = collectionOf(ref);
    if (into && !into.includes(target)) throw invalid(record, `has a ${target} as its ${field}`);
    if (own && authorOf(ref) !== authorOf(record)) throw invalid(record, `has someone else's ${field}`);
  }
  return record as MarketRecord<C>;
}

/** The refs of a record whose shape is right. */
export function refsIn(record: StoredRecord<object>): { field: string; ref: StrongRef }[] {
  const value = record.value as Record<string, StrongRef | StrongRef[] | null>;
  return Object.keys(REFS[collectionOf(record)] ?? {}).flatMap((field) =>
    [value[field] ?? []].flat().map((ref) => ({ field, ref })),
  );
}

export function shapeFault(schema: BaseSchema, value: unknown): string | undefined {
  const result = safeParse(schema, value);
  return result.ok ? undefined : result.message;
}

/** Peers write signatures in more forms than the lexicon has, so they are left to the code that verifies them. */
export function withoutSignatures(value: object): object {
  return { ...value, signatures: [] };
}
