import { AGAIN, type Controller, type Result, WAIT } from '../control/controller.ts';
import { MINUTE, SECOND, timestamp } from '../host/clock.ts';
import { hasReason, messageOf, TenderError } from '../host/errors.ts';
import { Bid } from '../kinds/bid.ts';
import type { ComputeVM } from '../kinds/compute-vm.ts';
import { usesCalls } from '../kinds/delivery.ts';
import type { Explanation } from '../kinds/fields.ts';
import {
  LEAST_GRACE_BY_RECORD_SECONDS,
  LEAST_GRACE_SECONDS,
  LONGEST_SECONDS,
  REPRIEVE,
} from '../kinds/lease-terms.ts';
import { formatSeconds } from '../kinds/quantity.ts';
import { findRenewal, mayRenew, publishLease } from '../market/lease.ts';
import type { Capacity } from './capacity.ts';
import type { BidderOptions } from './context.ts';
import { situationOf } from './inquiry.ts';
import { saleFields } from './journal.ts';
import type { Presence } from './presence.ts';
import { Steadiness } from './steadiness.ts';
import type { Situation } from './verdict.ts';

/** Added while a renter's repo cannot be read: with its PDS down, a renter can neither call nor write. */
const PDS_PATIENCE = 15 * MINUTE;
const RETRY = 10 * SECOND;

/** What a renter's renewals and silences mean for a sale. All of it runs in the Bid's own pass. */
export class Leases {
  readonly #options: BidderOptions;
  readonly #capacity: Capacity;
  readonly #steadiness: Steadiness;

  constructor(options: BidderOptions, capacity: Capacity, presence: Presence, stopped: AbortSignal) {
    this.#options = options;
    this.#capacity = capacity;
    const isCutOff = () => Boolean(presence.failure ?? options.secrets.health.outage);
    this.#steadiness = new Steadiness(options.runtime.clock, isCutOff, stopped);
  }

  termsFor({ vm: { lease }, now }: Situation): Bid['status']['lease'] {
    const { party, object } = this.#options;
    if (!lease || !mayRenew(party)) return undefined;
    const least = usesCalls(object.spec) ? LEAST_GRACE_SECONDS : LEAST_GRACE_BY_RECORD_SECONDS;
    const graceSeconds = lease.graceSeconds && Math.min(Math.max(lease.graceSeconds, least), LONGEST_SECONDS);
    return { soldAt: timestamp(now), graceSeconds, renewalKey: lease.renewalKey, rolling: lease.rolling };
  }

  /** When the sale expires. A renter who means to renew gets the chance that our absence took from it. */
  endOf(bid: Bid): number {
    const { phase, expiresAt = '', lease, extension } = bid.status;
    const expiry = Date.parse(expiresAt);
    if (phase !== 'Won' || !lease?.rolling || extension?.refusal) return expiry;
    return Math.max(expiry, Math.min(this.#steadiness.since() + REPRIEVE, this.#limitOf(bid)));
  }

  /** For a sale whose machine runs, and is not to end yet. */
  async tend(controller: Controller<Bid>, bid: Bid, vm: ComputeVM): Promise<Result> {
    const { clock, log } = this.#options.runtime;
    let wait = Infinity;
    try {
      if (await this.#answer(controller, bid)) return AGAIN;
    } catch (error) {
      if (hasReason(error, 'Conflict')) throw error;
      // The backoff of a failed pass would put off the machine's end.
      log.warn({ ...saleFields(bid), error: messageOf(error) }, 'extension not answered');
      wait = RETRY;
    }
    const look = await this.#checkShortLease(controller, bid, vm);
    return look === undefined ? WAIT : { after: Math.min(wait, look, this.endOf(bid) - clock.now()) };
  }

  /** Stores the answer to the last request in one pass, and publishes it in the next. Resolves to whether it did either. */
  async #answer(controller: Controller<Bid>, bid: Bid): Promise<boolean> {
    const { spec, status } = bid;
    const { receipt, expiresAt, extension: answer } = status;
    if (!spec.extension || !receipt || !expiresAt) return false;
    const { askedAt } = spec.extension;
    if (answer?.askedAt !== askedAt) {
      const { until = -Infinity, refusal } = await this.#verdict(bid, Date.parse(spec.extension.until));
      const later = until > Date.parse(expiresAt) ? timestamp(until) : expiresAt;
      await controller.setStatus(bid, { ...status, expiresAt: later, extension: { askedAt, refusal } });
      return true;
    }
    if (answer.published) return false;
    await publishLease(this.#options.party, receipt, { expiresAt, askedAt, refusal: answer.refusal });
    await controller.setStatus(bid, { ...status, extension: { ...answer, published: true } });
    return true;
  }

  async #verdict(bid: Bid, until: number): Promise<{ until?: number; refusal?: Explanation }> {
    const next = 'Move the work to another machine before this one ends.';
    if (this.#capacity.closed)
      return { refusal: { reason: 'Draining', message: 'is draining, and lengthens no rental', next } };
    const { policy } = await situationOf(this.#options, this.#capacity, bid);
    if (!policy.allowed) {
      if (policy.failure) throw new TenderError('TrustUnknown', `${policy.reason} (${policy.failure})`);
      const message = `refuses by its policy: ${policy.reason}`.slice(0, 500);
      return { refusal: { reason: 'Untrusted', message, next } };
    }
    const limit = this.#limitOf(bid);
    if (until <= limit) return { until };
    const longest = formatSeconds(this.#capacity.limits.maxLifetimeSeconds ?? 0);
    const message = `sells a machine for at most ${longest} in all, which for this one is until ${timestamp(limit)}`;
    // Whoever names a time wants that time. A rolling lease takes what there is.
    return bid.status.lease?.rolling
      ? { until: limit, refusal: { reason: 'TooLong', message, next } }
      : { refusal: { reason: 'TooLong', message, next: 'Ask for less, or rent another machine.' } };
  }

  #limitOf({ status }: Bid): number {
    const { maxLifetimeSeconds = Infinity } = this.#capacity.limits;
    return Date.parse(status.lease?.soldAt ?? '') + maxLifetimeSeconds * SECOND;
  }

  /** Resolves to how soon it is to be checked again, or to undefined if it has changed the Bid. */
  async #checkShortLease(controller: Controller<Bid>, bid: Bid, vm: ComputeVM): Promise<number | undefined> {
    const { store, clock } = this.#options.runtime;
    const { metadata, spec, status } = bid;
    if (!status.lease?.graceSeconds) return Infinity;
    const grace = status.lease.graceSeconds * SECOND;
    const heardAt = Date.parse(spec.renewedAt ?? vm.metadata.creationTimestamp);
    const silence = () => clock.now() - Math.max(heardAt, this.#steadiness.since());
    // A renter that can call has done so by then, so its repo is never read.
    const before = silence();
    if (before < grace / 2) return grace / 2 - before;

    const change = async (changes: Partial<Bid['spec']>) => {
      const patch = { metadata: { resourceVersion: metadata.resourceVersion }, spec: changes };
      await store.patch(Bid, metadata, patch, { manager: controller.manager });
      return undefined;
    };
    const { cid, isUnreadable } = await this.#readRenewal(bid);
    const now = timestamp(clock.now());
    if (cid && cid !== spec.renewalCid) return change({ renewedAt: now, renewalCid: cid });
    // Only a look that began after the deadline shows that nothing came in time.
    const left = grace + (isUnreadable ? PDS_PATIENCE : 0) - Math.min(before, silence());
    if (left > 0) return Math.min(left, grace / 6);
    return change({ release: { reason: 'lease_lapsed', requestedAt: now } });
  }

  async #readRenewal({ spec, status }: Bid): Promise<{ cid?: string; isUnreadable?: boolean }> {
    const { party } = this.#options;
    const { lease, receipt } = status;
    if (!lease?.renewalKey || !receipt) return {};
    try {
      return { cid: await findRenewal(party, spec.requesterDid, lease.renewalKey, receipt) };
    } catch (error) {
      if (hasReason(error, 'InvalidRecord')) return {};
      // If our own repo is out of reach too, it is we who are cut off.
      await party.repos.get(receipt.uri).catch(() => this.#steadiness.interrupt());
      return { isUnreadable: true };
    }
  }
}
