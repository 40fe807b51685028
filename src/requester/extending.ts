import { shorten } from '../control/conditions.ts';
import { HOUR, MINUTE, SECOND, timestamp } from '../host/clock.ts';
import { hasReason, messageOf, TenderError } from '../host/errors.ts';
import { peerText } from '../host/printable.ts';
import { type ComputeContract, USUAL_TTL_SECONDS } from '../kinds/compute-contract.ts';
import type { Explanation } from '../kinds/fields.ts';
import { REPRIEVE } from '../kinds/lease-terms.ts';
import { formatSeconds } from '../kinds/quantity.ts';
import { OVER_QUOTA } from '../kinds/quotas.ts';
import { findLease, publishLease, signedExpiry } from '../market/lease.ts';
import { renewLeases } from '../market/submit.ts';
import type { Bidders } from './bidders.ts';
import type { RequesterOptions } from './context.ts';
import { ttlOf } from './lifetime.ts';
import { known, type Outcome } from './outcome.ts';
import type { Ration } from './ration.ts';
import type { Status } from './transitions.ts';

/** A rolling lease is renewed when this much is left, which outlasts a night asleep. */
const IN_HAND = 18 * HOUR;
const TERM = USUAL_TTL_SECONDS * SECOND;
/** The shortest wait after a refusal. */
const LEAST_PAUSE = 10 * MINUTE;
/** A bidder that was not called looks at our repo once a minute. */
const ANSWER_TIME = 90 * SECOND;

type Extension = NonNullable<Status['extension']>;

/** When a machine that has not been reported gone is given back. A request that is under way is waited for a little. */
export function heldUntil({ expiresAt = '', extension }: Status): number {
  const awaited = extension && !extension.answeredAt ? Date.parse(extension.askedAt) + REPRIEVE : -Infinity;
  return Math.max(Date.parse(expiresAt), awaited);
}

/** Moves a held machine's expiry: the wish is stored, then published, and only the bidder's signed answer is believed. */
export class Extending {
  readonly #options: RequesterOptions;
  readonly #bidders: Bidders;
  readonly #ration: Ration;

  constructor(options: RequesterOptions, bidders: Bidders, ration: Ration) {
    this.#options = options;
    this.#bidders = bidders;
    this.#ration = ration;
  }

  /** Takes the extension's next step if there is one, and otherwise `watch`, which a failing extension does not hold up. */
  async around(
    contract: ComputeContract,
    watch: (contract: ComputeContract) => Promise<Outcome>,
  ): Promise<Outcome> {
    if (contract.status.phase !== 'Held') {
      const outcome = await watch(contract);
      const isDue = outcome.status.phase === 'Held' && (contract.spec.renew || contract.spec.extendTo);
      return isDue ? { ...outcome, after: 0 } : outcome;
    }
    const status = this.#begin(contract);
    if (status) return { status };
    let doubt: unknown;
    const pursued = await this.#pursue(contract).catch((error: unknown) => void (doubt = error));
    const latest = { ...contract, status: pursued ?? contract.status };
    const isFailing = latest.status.extension?.failure !== undefined;
    // News is stored at once, since `watch` may fail for the same cause.
    if (gistOf(latest.status) !== gistOf(contract.status))
      return { status: latest.status, after: isFailing ? SECOND : 0 };
    const outcome = await watch(latest);
    // The host may have slept meanwhile, and `watch` would then give back a machine that is due a renewal.
    const wish = outcome.status.phase === 'Releasing' && this.#begin(latest);
    if (wish) return { status: wish };
    // It may have been extended, so only the bidder's word ends it.
    if (doubt && !hasReason(doubt, 'InvalidRecord') && !outcome.status.finishedAt) throw doubt;
    return { ...outcome, after: Math.min(outcome.after ?? 0, this.#wait(latest)) };
  }

  /** The status with a new wish, if one is due. */
  #begin(contract: ComputeContract): Status | undefined {
    const { spec, status } = contract;
    const { extension: last, expiresAt = '' } = status;
    const now = this.#options.runtime.clock.now();
    const named = Date.parse(spec.extendTo ?? '');
    const isNamed = spec.extendTo !== last?.extendTo && named > Date.parse(expiresAt);
    // A request that may have been granted is never replaced by one for less, which would hide that time from usage.
    if (last && !last.answeredAt && !(isNamed && named > Date.parse(last.until))) return undefined;
    if (!isNamed && now < renewalDue(contract)) return undefined;

    const { winner } = known(contract, 'winner');
    const { lifetime, limit } = this.#quotaOf(contract);
    const until = isNamed ? named : Math.min(now + TERM, limit);
    const refusal = !status.lease
      ? notRenewable(winner.did)
      : until > limit || until <= Date.parse(expiresAt)
        ? overQuota(lifetime, limit)
        : undefined;
    const extension = {
      until: timestamp(until),
      // It names the request, so it must differ from the last even if the clock has not moved.
      askedAt: timestamp(last?.askedAt === timestamp(now) ? now + 1 : now),
      extendTo: isNamed ? spec.extendTo : last?.extendTo,
      ...(refusal && { refusal, answeredAt: timestamp(now) }),
    };
    return { ...status, extension };
  }

  #quotaOf(contract: ComputeContract): { lifetime: number; limit: number } {
    const lifetime = this.#ration.quotas?.lifetimeSeconds ?? Infinity;
    return { lifetime, limit: Date.parse(known(contract).timestamps.requested ?? '') + lifetime * SECOND };
  }

  async #pursue(contract: ComputeContract): Promise<Status> {
    const { party, runtime } = this.#options;
    const { status } = contract;
    const { extension, expiresAt = '' } = status;
    if (!extension || extension.answeredAt) {
      if (!status.lease || runtime.clock.now() < Date.parse(expiresAt)) return status;
      // A home that was restored from a backup does not know of the extensions since.
      const signed = await signedExpiry(party, party.did, known(contract, 'receipt').receipt);
      // A member can write to its own repo, so the quota bounds what is found there too.
      return lengthened(status, Math.min(signed ?? 0, this.#quotaOf(contract).limit));
    }
    const { winner } = known(contract, 'winner');
    let cause: unknown;
    try {
      const answered = await this.#ask(contract, extension);
      if (answered) return answered;
      if (runtime.clock.now() < Date.parse(extension.askedAt) + ANSWER_TIME)
        return { ...status, extension: { ...extension, failure: undefined } };
    } catch (error) {
      cause = error;
    }
    const message = `${winner.did} has not confirmed a later expiry${cause ? `: ${messageOf(cause)}` : ''}`;
    return { ...status, extension: { ...extension, failure: renewalFailing(message, cause) } };
  }

  /** Resolves to the status with the bidder's answer, if there is one yet. */
  async #ask(contract: ComputeContract, extension: Extension): Promise<Status | undefined> {
    const { party, runtime } = this.#options;
    const { receipt, winner } = known(contract, 'receipt', 'winner');
    const { until, askedAt } = extension;
    if ((await findLease(party, party.did, receipt))?.value.askedAt !== askedAt)
      await publishLease(party, receipt, { expiresAt: until, askedAt });
    const answer = (await findLease(party, winner.did, receipt))?.value;
    if (answer?.askedAt !== askedAt) {
      if ((await this.#bidders.routeTo(winner.did)).byCall)
        await this.#bidders.call(winner.did, (bidder) =>
          renewLeases(party, bidder, { extend: [receipt.uri] }),
        );
      return undefined;
    }
    const given = Math.min(Date.parse(answer.expiresAt), Date.parse(until));
    const { reason = 'Refused', message = 'gave less than was asked', next } = answer.refusal ?? {};
    const refusal =
      given < Date.parse(until)
        ? {
            reason: peerText(reason),
            message: `${winner.did} ${peerText(message)}`,
            next: peerText(next),
          }
        : undefined;
    const answeredAt = timestamp(runtime.clock.now());
    return lengthened(
      { ...contract.status, extension: { ...extension, failure: undefined, answeredAt, refusal } },
      given,
    );
  }

  #wait(contract: ComputeContract): number {
    const now = this.#options.runtime.clock.now();
    const { extension } = contract.status;
    if (!extension || extension.answeredAt) return Math.max(0, renewalDue(contract) - now);
    return Math.min(MINUTE, Math.max(SECOND / 10, (now - Date.parse(extension.askedAt)) / 2));
  }
}

export function renewalFailing(message: string, cause?: unknown): Explanation {
  const { next = 'It is being retried. To see what is down: tender status' } =
    cause instanceof TenderError ? cause : {};
  return { reason: 'RenewalFailing', message: shorten(message), next };
}

/** When a rolling lease is next to be renewed. Infinity for any other. */
function renewalDue(contract: ComputeContract): number {
  const { spec, status } = contract;
  if (!spec.renew || !status.lease) return Infinity;
  const expiry = Date.parse(status.expiresAt ?? '');
  const first =
    Date.parse(known(contract).timestamps.requested ?? '') + Math.min(TERM, ttlOf(contract) * SECOND) / 4;
  const { refusal, answeredAt = '', until, extendTo } = status.extension ?? {};
  const refusedAt = Date.parse(answeredAt);
  // That `tender extend` was refused a week is no reason to put off the next day.
  const isLasting = refusal?.reason === 'TooLong' || refusal?.reason === OVER_QUOTA;
  const pause =
    until === extendTo
      ? MINUTE
      : Math.max(LEAST_PAUSE, Math.min((expiry - refusedAt) / 2, isLasting ? Infinity : HOUR));
  return Math.max(expiry - IN_HAND, first, refusal ? refusedAt + pause : -Infinity);
}

function gistOf({ expiresAt, extension }: Status): string {
  return [expiresAt, extension?.answeredAt, extension?.failure?.reason].join();
}

function lengthened(status: Status, until = 0): Status {
  return until > Date.parse(status.expiresAt ?? '') ? { ...status, expiresAt: timestamp(until) } : status;
}

function notRenewable(bidder: string): Explanation {
  return {
    reason: 'NotRenewable',
    message: `${bidder} sold this machine with a fixed expiry: it takes no renewals, or one side's sign-in does not allow them`,
    next: 'Rent another machine with a longer --ttl.',
  };
}

function overQuota(lifetimeSeconds: number, limit: number): Explanation {
  return {
    reason: OVER_QUOTA,
    message: `the quota of a machine's lifetime is ${formatSeconds(lifetimeSeconds)}, which for this one is until ${timestamp(limit)}`,
    next: "Rent another machine, or ask the gateway's operator to raise the quota.",
  };
}
