import type { Controller } from '../control/controller.ts';
import { isOurs } from '../control/runtime.ts';
import { delay, SECOND, timestamp } from '../host/clock.ts';
import { messageOf } from '../host/errors.ts';
import { shortHash } from '../host/hash.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import { isUnwanted } from '../kinds/contract-phase.ts';
import { usesCalls } from '../kinds/delivery.ts';
import type { Explanation } from '../kinds/fields.ts';
import { LEAST_GRACE_BY_RECORD_SECONDS } from '../kinds/lease-terms.ts';
import { MAX_RENEWALS, mayRenew, publishRenewal } from '../market/lease.ts';
import type { Receipt, Vm } from '../market/shapes.ts';
import { renewLeases } from '../market/submit.ts';
import type { Bidders } from './bidders.ts';
import type { RequesterOptions } from './context.ts';
import { renewalFailing } from './extending.ts';
import { known } from './outcome.ts';
import { explained, type Status } from './transitions.ts';

/** How often the wall clock is looked at, since timers stand still while a laptop sleeps. */
const GLANCE = 2 * SECOND;
/** So two renewals in a row may be lost. */
const RENEWALS_PER_GRACE = 3;
const LONGEST_RETRY = 15 * SECOND;
/** However many leases and bidders there are, the record is written no more often. */
const RECORD_INTERVAL = 30 * SECOND;

/** What a request says of leases. Nothing, if we could not renew. */
export function leaseAsked(
  { party, object }: RequesterOptions,
  { spec }: ComputeContract,
  sshKey: string,
): Vm['lease'] {
  if (!mayRenew(party)) return undefined;
  const least = usesCalls(object.spec) ? 0 : LEAST_GRACE_BY_RECORD_SECONDS;
  const short = spec.graceSeconds && {
    graceSeconds: Math.max(spec.graceSeconds, least),
    renewalKey: renewalKeyOf(sshKey),
  };
  return { ...short, rolling: spec.renew };
}

/** A bidder cannot make us renew more often than we asked to. */
export function leaseGiven({ spec }: ComputeContract, { value: { lease } }: Receipt): Status['lease'] {
  if (!lease?.graceSeconds || !spec.graceSeconds) return lease && {};
  const longest = Math.max(spec.graceSeconds, LEAST_GRACE_BY_RECORD_SECONDS);
  return { graceSeconds: Math.min(Math.max(lease.graceSeconds, spec.graceSeconds), longest) };
}

/** Workspaces and homes may share an account, and each needs a record of its own. */
function renewalKeyOf(sshKey: string): string {
  return `renewal-${shortHash(sshKey, 20)}`;
}

interface Attempt {
  at: number;
  renewedAt?: string;
  failure?: Explanation;
}

/**
 * Renews the short leases: one call for all those at a bidder, and one overwritten record for all that no call reached.
 * It runs beside the contracts' passes, so that no slow step holds up a renewal.
 */
export class Renewals {
  readonly #options: RequesterOptions;
  readonly #bidders: Bidders;
  readonly #controller: Controller<ComputeContract>;
  readonly #key: string;
  readonly #leased: (is: boolean) => ComputeContract[];
  /** The last, by the contract's uid. */
  readonly #attempts = new Map<string, Attempt>();
  /** The bidders whose renewal is under way. */
  readonly #busy = new Set<string>();
  #record: { at: number; written: Promise<void> } | undefined;
  #idle = new AbortController();

  /** `controller` must not have started yet. */
  constructor(
    options: RequesterOptions,
    bidders: Bidders,
    controller: Controller<ComputeContract>,
    sshKey: string,
  ) {
    this.#options = options;
    this.#bidders = bidders;
    this.#controller = controller;
    this.#key = renewalKeyOf(sshKey);
    this.#leased = controller.cache.index(isLeased);
    controller.cache.listen((_, now, before) => {
      if (now && isLeased(now)) this.#idle.abort();
      if (before && !(now?.metadata.uid === before.metadata.uid && isLeased(now)))
        this.#attempts.delete(before.metadata.uid);
    });
  }

  async run(signal: AbortSignal): Promise<void> {
    const { runtime } = this.#options;
    const { clock } = runtime;
    signal.addEventListener('abort', () => this.#idle.abort());
    for (let last = clock.now(); !signal.aborted;) {
      const now = clock.now();
      const hasJumped = now < last || now - last > 3 * GLANCE;
      const ours = this.#ours();
      if (hasJumped) for (const { metadata } of ours) this.#controller.wake(metadata);
      const short = ours.filter(({ status }) => status.lease?.graceSeconds);
      for (const did of new Set(short.filter((each) => hasJumped || this.#isDue(each, now)).map(bidderOf)))
        if (!this.#busy.has(did))
          void this.#renew(
            did,
            short.filter((each) => bidderOf(each) === did),
          );
      last = now;
      if (this.#leased(true).length > 0) await delay(clock, GLANCE, signal);
      else {
        const { signal: needed } = (this.#idle = new AbortController());
        await new Promise((resolve) => needed.addEventListener('abort', resolve));
        last = clock.now();
      }
    }
  }

  /** `status`, with how the renewals stand. */
  noted({ metadata, spec }: ComputeContract, status: Status): Status {
    const attempt = this.#attempts.get(metadata.uid);
    const { renewedAt = status.lease?.renewedAt, failure } = attempt ?? {};
    const lease = status.lease && attempt ? { ...status.lease, renewedAt, failure } : status.lease;
    const { extension } = status;
    const refusal = spec.renew && lease && extension?.until !== extension?.extendTo && extension?.refusal;
    const trouble =
      lease?.failure ??
      extension?.failure ??
      (refusal && {
        ...refusal,
        reason: 'RenewalRefused',
        message: `it ends at ${status.expiresAt}: ${refusal.message}`,
      });
    return trouble && status.reason === 'Held'
      ? explained({ ...status, lease }, trouble)
      : { ...status, lease };
  }

  #ours(): ComputeContract[] {
    return this.#leased(true).filter((each) => isOurs(this.#options.runtime, each));
  }

  #isDue({ metadata, status: { lease, contract } }: ComputeContract, now: number): boolean {
    const interval = ((lease?.graceSeconds ?? Infinity) * SECOND) / RENEWALS_PER_GRACE;
    const stored = Date.parse(lease?.renewedAt ?? contract?.timestamps.receipt ?? '');
    const { at = stored, failure = lease?.failure } = this.#attempts.get(metadata.uid) ?? {};
    return Math.abs(now - at) >= (failure ? Math.min(interval / 2, LONGEST_RETRY) : interval);
  }

  async #renew(did: string, contracts: ComputeContract[]): Promise<void> {
    const at = this.#options.runtime.clock.now();
    this.#busy.add(did);
    let confirmed: Set<string> | undefined;
    let cause: unknown;
    try {
      confirmed = await this.#call(did, contracts.map(receiptOf));
    } catch (error) {
      cause = error;
    }
    if (!confirmed) await this.#write().catch((error: unknown) => (cause ??= error));
    this.#busy.delete(did);

    const live = new Set(this.#leased(true).map(({ metadata }) => metadata.uid));
    for (const contract of contracts.filter(({ metadata }) => live.has(metadata.uid))) {
      const { uid } = contract.metadata;
      const isConfirmed = confirmed?.has(receiptOf(contract));
      const trouble = cause ? messageOf(cause) : isConfirmed === false && 'it has no such machine running';
      const failure = trouble
        ? renewalFailing(`${did} has not renewed the lease: ${trouble}`, cause)
        : undefined;
      const before = this.#attempts.get(uid);
      this.#attempts.set(uid, { at, failure, renewedAt: isConfirmed ? timestamp(at) : before?.renewedAt });
      if (isConfirmed || failure?.message !== contract.status.lease?.failure?.message)
        this.#controller.wake(contract.metadata);
    }
  }

  /** Resolves to the receipts that the bidder confirmed, or to undefined if it is not one to call. */
  async #call(did: string, receipts: string[]): Promise<Set<string> | undefined> {
    if (!(await this.#bidders.routeTo(did)).byCall) return undefined;
    const confirmed: string[] = [];
    for (let from = 0; from < receipts.length; from += MAX_RENEWALS) {
      const renew = receipts.slice(from, from + MAX_RENEWALS);
      confirmed.push(
        ...(await this.#bidders.call(did, (bidder) => renewLeases(this.#options.party, bidder, { renew }))),
      );
    }
    return new Set(confirmed);
  }

  /** The record lists every short lease, so one write serves all bidders. */
  #write(): Promise<void> {
    const { party, runtime } = this.#options;
    const now = runtime.clock.now();
    if (!this.#record || Math.abs(now - this.#record.at) >= RECORD_INTERVAL) {
      const receipts = this.#ours()
        .filter(({ status }) => status.lease?.graceSeconds)
        .map(receiptOf);
      this.#record = { at: now, written: publishRenewal(party, this.#key, receipts) };
    }
    return this.#record.written;
  }
}

/** One that is being given back is left to lapse, which frees its machine even if the release never arrives. */
function isLeased(contract: ComputeContract): boolean {
  const { spec, status } = contract;
  const isRenewed = Boolean(status.lease && (status.lease.graceSeconds || spec.renew));
  return isRenewed && !status.release && !isUnwanted(contract);
}

function bidderOf(contract: ComputeContract): string {
  return known(contract, 'winner').winner.did;
}

function receiptOf(contract: ComputeContract): string {
  return known(contract, 'receipt').receipt.uri;
}
