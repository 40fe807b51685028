import { atUri, newTid, parseAtUri } from '../atproto/records.ts';
import { MINUTE, SECOND, timestamp } from '../host/clock.ts';
import { hasReason, messageOf } from '../host/errors.ts';
import type { BidderAnswer, ComputeContract } from '../kinds/compute-contract.ts';
import { usesCalls } from '../kinds/delivery.ts';
import type { Key } from '../kinds/kind.ts';
import { MAX_PREPARING_MINUTES, PREPARING } from '../kinds/names.ts';
import { NSID } from '../market/nsid.ts';
import { refOf } from '../market/refs.ts';
import { publishRfp } from '../market/rfp.ts';
import { barredBy } from '../market/write.ts';
import type { Bidders } from './bidders.ts';
import { type Answer, choose } from './choose.ts';
import type { RequesterOptions } from './context.ts';
import { grantFor } from './guest-secrets.ts';
import { shorterTtl, ttlOf } from './lifetime.ts';
import { REQUEST_LIFE } from './next-step.ts';
import { known, type Outcome } from './outcome.ts';
import { leaseAsked } from './renewals.ts';
import { vmRecord } from './request.ts';
import { Round } from './round.ts';
import { advanced, explained, failed } from './transitions.ts';

/** How often a bidder that took the request is pressed for its answer, in case its call cannot reach us. */
const LOOK_INTERVAL = 2 * SECOND;
/** The window has to close before the request is made anew, or it never would. */
const LONGEST_WINDOW = REQUEST_LIFE - MINUTE;
const MAX_LISTED = 20;
/** How often a bidder that is preparing is asked again. */
const ASK_INTERVAL = SECOND;
/** A request states its expiry, so it is made anew once a wait has used up this part of the machine's life. */
const MOST_LIFE_LOST = 1 / 20;

/** A contract's steps up to the choice of a bid. Nothing is rented yet, so it can be given up at any of them. */
export class Bidding {
  readonly #options: RequesterOptions;
  readonly #bidders: Bidders;
  readonly #sshKey: string;
  readonly #wake: (key: Key) => void;
  readonly #rounds = new Map<string, { round: Round; lookedAt: number }>();

  constructor(options: RequesterOptions, bidders: Bidders, sshKey: string, wake: (key: Key) => void) {
    this.#options = options;
    this.#bidders = bidders;
    this.#sshKey = sshKey;
    this.#wake = wake;
  }

  roundOf(name: string): Round | undefined {
    return this.#rounds.get(name)?.round;
  }

  forget(name: string): void {
    this.#rounds.delete(name);
  }

  begin(asked: ComputeContract): Outcome {
    const { metadata, status } = asked;
    const { party, runtime } = this.#options;
    const now = runtime.clock.now();
    this.forget(metadata.name);
    const contract = {
      phase: 'requested' as const,
      timestamps: { requested: timestamp(now) },
      requesterDid: party.did,
      rfpUri: atUri(party.did, NSID.rfp, newTid(runtime.clock)),
    };
    const expiresAt = timestamp(now + ttlOf(asked) * SECOND);
    const begun = { ...status, phase: 'Requesting' as const, expiresAt, contract, bids: undefined };
    return { status: explained(begun, { reason: 'Requesting', message: 'publishing the request' }) };
  }

  async request(contract: ComputeContract): Promise<Outcome> {
    const { party, object, runtime, url } = this.#options;
    const { rkey } = parseAtUri(known(contract).rfpUri);
    try {
      const rfp = await publishRfp(party, {
        rkey,
        vm: vmRecord(
          contract,
          this.#sshKey,
          this.#options,
          leaseAsked(this.#options, contract, this.#sshKey),
        ),
        submitBid: usesCalls(object.spec) ? url : undefined,
      });
      const waiting = { reason: 'AwaitingBids', message: 'waiting for bids' };
      return {
        status: advanced(contract.status, 'rfp_submitted', { rfp: refOf(rfp) }, runtime.clock.now(), waiting),
      };
    } catch (error) {
      const failure = hasReason(error, 'InvalidUserData') ? error : barredBy(error);
      if (!failure) throw error;
      const { reason, message, next } = failure;
      return { status: failed(contract.status, runtime.clock.now(), { reason, message, next }) };
    }
  }

  choose(contract: ComputeContract): Outcome {
    const { object, runtime, secrets } = this.#options;
    const { status, metadata } = contract;
    const { timestamps } = known(contract, 'rfp');
    const now = runtime.clock.now();
    const round = this.#roundFor(contract, now);
    const window = Math.min(object.spec.bidWindowSeconds * SECOND, LONGEST_WINDOW);
    const { preparation } = status;
    const opened = Math.max(
      ...[timestamps.rfp_submitted, preparation?.lastSeenAt].map((at) => (at ? Date.parse(at) : 0)),
    );
    const left = opened + window - now;
    // Even past the window, as after a restart, those being asked are heard out.
    const closed = !round.isAsking && (left <= 0 || round.silent.length === 0);
    const answers = [...round.answers, ...(closed ? round.silences : [])];

    const patient =
      !preparation || now < Date.parse(preparation.firstSeenAt) + MAX_PREPARING_MINUTES * MINUTE;
    const choice = choose(answers, closed, patient);
    if (choice.do === 'accept') {
      const { did, offer } = choice.winner;
      const grant = offer?.issuer
        ? grantFor(contract, choice.bid, offer.issuer, this.#options.url)
        : undefined;
      const waiting = { reason: 'Accepting', message: `accepting the bid of ${did}` };
      const facts = { winner: { did }, bid: choice.bid };
      return {
        status: advanced(
          { ...status, grant, bids: listed(answers, did) },
          'winner_selected',
          facts,
          now,
          waiting,
        ),
      };
    }
    if (choice.do === 'wait') {
      this.#look(metadata.name, now);
      if (choice.preparing) return this.#awaitPreparation(contract, round, choice.preparing, now);
      return {
        status: answers.length > 0 ? { ...status, bids: listed(answers) } : status,
        after: left > 0 ? Math.min(LOOK_INTERVAL, left) : LOOK_INTERVAL,
      };
    }
    // Without the vault our PDS may be unable to sign a call, and then every bidder seems to be away.
    if (secrets.health.outage) throw secrets.health.outage;
    if (secrets.health.steadySince > Date.parse(timestamps.requested ?? '')) return this.begin(contract);
    if (answers.length === 0 && round.searchError) {
      this.forget(metadata.name);
      throw new Error(`cannot look for bidders: ${messageOf(round.searchError)}`);
    }
    const ttlSeconds = shorterTtl(contract, answers);
    if (ttlSeconds) return this.begin({ ...contract, status: { ...status, ttlSeconds } });
    return { status: failed({ ...status, bids: listed(answers) }, now, choice.failure) };
  }

  /** Every answer so far, for a contract that has its winner. */
  answersOf({ metadata, status }: ComputeContract): BidderAnswer[] | undefined {
    const round = this.roundOf(metadata.name);
    return round ? listed(round.answers, status.contract?.winner?.did) : status.bids;
  }

  #awaitPreparation(contract: ComputeContract, round: Round, answer: Answer, now: number): Outcome {
    const { status } = contract;
    const { did, message, arrivedAt: lastSeenAt = timestamp(now) } = answer;
    const preparation = { firstSeenAt: status.preparation?.firstSeenAt ?? lastSeenAt, lastSeenAt };
    const waiting = explained(
      { ...status, preparation, bids: listed(round.answers) },
      { reason: PREPARING, message: `${did} ${message}` },
    );
    const due = Date.parse(lastSeenAt) + ASK_INTERVAL - now;
    if (due > 0) return { status: waiting, after: due };
    const { outage } = this.#options.secrets.health;
    if (outage) throw outage;
    const age = now - Date.parse(known(contract).timestamps.requested ?? '');
    if (age > ttlOf(contract) * SECOND * MOST_LIFE_LOST) return this.begin({ ...contract, status: waiting });
    round.askAgain();
    return { status: waiting, after: ASK_INTERVAL };
  }

  #roundFor(contract: ComputeContract, now: number): Round {
    const { metadata } = contract;
    const existing = this.roundOf(metadata.name);
    if (existing) return existing;
    const round = new Round(this.#options, this.#bidders, contract, known(contract, 'rfp').rfp, () =>
      this.#wake(metadata),
    );
    this.#rounds.set(metadata.name, { round, lookedAt: now });
    return round;
  }

  #look(name: string, now: number): void {
    const entry = this.#rounds.get(name);
    if (!entry || entry.round.isAsking || now - entry.lookedAt < LOOK_INTERVAL) return;
    entry.lookedAt = now;
    entry.round.press();
  }
}

/** Answers as the status lists them. The winner and those who refused are never the ones cut off. */
function listed(answers: Answer[], winner?: string): BidderAnswer[] {
  const matters = ({ did, verdict }: BidderAnswer) => Number(did === winner || verdict === 'refused');
  return answers
    .map(({ offer: _, longestSeconds: _longest, ...answer }): BidderAnswer => {
      if (!winner || answer.verdict !== 'considered') return answer;
      return { ...answer, verdict: answer.did === winner ? 'chosen' : 'notChosen' };
    })
    .toSorted((a, b) => matters(b) - matters(a))
    .slice(0, MAX_LISTED);
}
