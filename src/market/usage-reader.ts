import type { StoredRecord } from '../atproto/records.ts';
import { hasReason, messageOf } from '../host/errors.ts';
import { findEvent } from './events.ts';
import { signedExpiry } from './lease.ts';
import { NSID } from './nsid.ts';
import { staleSince } from './offering.ts';
import type { Party } from './party.ts';
import { read } from './read.ts';
import { findReceipt } from './receipt.ts';
import { authorOf, invalid } from './refs.ts';
import { readRfp } from './rfp.ts';
import { type Lead, leadOf, OWN_RECORDS, ownEndings, ownRecords } from './usage-index.ts';
import {
  type Figures,
  MAX_SKEW,
  type Period,
  type Rental,
  rentalOf,
  type Side,
  tally,
  type Unit,
  type UsageRow,
} from './usage.ts';
import { VerifiedRecords } from './verified-records.ts';

/** Contracts that are read at once. */
const WORKERS = 8;
/** Failures in a row after which a peer is left alone, as each may take a whole timeout. */
const MAX_FAILURES = 3;

export interface UsageQuery extends Period {
  by?: Unit;
  /** Default: all. */
  peers?: readonly string[];
}

/** Something that the figures leave out. `Invalid` is final, and `Unreadable` may pass. */
export interface UsageProblem {
  reason: 'Invalid' | 'Unreadable';
  /** Our own accept or receipt. Without it, the problem is with the whole account. */
  record?: string;
  peer?: string;
  message: string;
}

export interface Usage {
  rows: UsageRow[];
  total: Figures;
  problems: UsageProblem[];
}

/** What the daemon answers: the usage of each account that rents or sells. */
export interface UsageReport {
  since?: string;
  until: string;
  /** Whether no account has a problem. */
  complete: boolean;
  accounts: ({ side: Side; namespace: string; name: string; did?: string } & Usage)[];
}

export interface Watcher {
  signal?: AbortSignal;
  /** Called for each rental that has been verified. */
  onRental?(): void;
}

/** What a party rented or sold, by the records that the repos hold now. Throws only when `signal` aborts. */
export async function readUsage(
  owner: Party,
  side: Side,
  query: UsageQuery,
  { signal, onRental }: Watcher = {},
): Promise<Usage> {
  // The party's own cache may hold records that are gone, and its live contracts need the room.
  const party = { ...owner, verified: new VerifiedRecords(owner.clock) };
  const rentals: Rental[] = [];
  const problems: UsageProblem[] = [];
  const failures = new Map<string | undefined, { count: number; error: unknown }>();
  const heartbeats = new Map<string, Promise<number | undefined>>();

  function darkSince(bidder: string): Promise<number | undefined> {
    if (!heartbeats.has(bidder)) heartbeats.set(bidder, staleSince(party, bidder));
    return heartbeats.get(bidder) as Promise<number | undefined>;
  }

  async function count(record: StoredRecord, endings: ReadonlyMap<string, number>): Promise<void> {
    let lead: Lead | undefined;
    try {
      lead = leadOf(record, side, endings, query);
      if (!lead || query.peers?.includes(lead.peer) === false) return;
      const failed = failures.get(lead.peer);
      if (failed && failed.count >= MAX_FAILURES) throw failed.error;
      const rental = await readRental(party, lead, query.since, darkSince);
      if (rental) {
        rentals.push(rental);
        onRental?.();
        failures.delete(lead.peer);
      }
    } catch (error) {
      const peer = lead?.peer;
      const reason = hasReason(error, 'InvalidRecord') ? 'Invalid' : 'Unreadable';
      if (reason === 'Unreadable') failures.set(peer, { count: (failures.get(peer)?.count ?? 0) + 1, error });
      problems.push({ reason, record: record.uri, peer, message: messageOf(error) });
    }
  }

  try {
    const endings = await ownEndings(party, side, signal);
    const records = ownRecords(party, OWN_RECORDS[side].opening, signal);
    const workers = Array.from({ length: WORKERS }, async () => {
      for await (const record of records) if (!signal?.aborted) await count(record, endings);
    });
    // All must have stopped before the sums are made.
    await Promise.allSettled(workers);
    await Promise.all(workers);
  } catch (error) {
    problems.push({ reason: 'Unreadable', message: `its own repo cannot be listed: ${messageOf(error)}` });
  }
  signal?.throwIfAborted();
  return {
    ...tally(rentals, side, query, query.by),
    problems: problems.toSorted((a, b) => ((a.record ?? '') < (b.record ?? '') ? -1 : 1)),
  };
}

/** The same reads and checks for either side. Undefined if it expired before `since`, or never got a receipt. */
async function readRental(
  party: Party,
  lead: Lead,
  since: number,
  darkSince: (bidder: string) => Promise<number | undefined>,
): Promise<Rental | undefined> {
  const accept = await read(party, NSID.accept, lead.accept);
  const { vm } = await readRfp(party, accept.value.rfp);
  const expiry = Date.parse(vm.value.expiresAt ?? '');
  if (!vm.value.lease && expiry + MAX_SKEW < since) return undefined;
  const bidder = authorOf(accept.value.bid);
  if (bidder !== authorOf({ uri: lead.receipt })) throw invalid(accept, "takes another bidder's bid");
  const receipt = await findReceipt(party, bidder, accept);
  if (!receipt && lead.issued) throw invalid({ uri: lead.receipt }, 'no longer exists');
  if (!receipt) return undefined;
  const release = await findEvent(party, authorOf(accept), receipt, { type: NSID.delete });
  const termination = await findEvent(party, bidder, receipt, { type: NSID.terminated });
  // Most rentals end before their first expiry, and then a later one changes nothing.
  const mayOutlast =
    receipt.value.lease && !(Date.parse(termination?.payload.value.observedAt ?? '') <= expiry);
  const leasedUntil = mayOutlast ? await signedExpiry(party, authorOf(accept), receipt) : undefined;
  return rentalOf({
    vm,
    accept,
    receipt,
    leasedUntil,
    release: release?.payload,
    termination: termination?.payload,
    darkSince: termination ? undefined : await darkSince(bidder),
  });
}
