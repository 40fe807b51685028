import type { StrongRef } from '../atproto/records.ts';
import { XrpcError } from '../atproto/xrpc.ts';
import { backoff, delay } from '../host/clock.ts';
import { hasReason, messageOf } from '../host/errors.ts';
import { TO_SET_CLOCK } from '../kinds/clocks.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import { PREPARING } from '../kinds/names.ts';
import { findBid } from '../market/bid.ts';
import { judgeListing, tooLong } from '../market/offering-fit.ts';
import { refOf } from '../market/refs.ts';
import { isFinalRefusal, submitRfp } from '../market/submit.ts';
import { issuerOf } from '../market/workload-identity.ts';
import type { Bidders } from './bidders.ts';
import type { Reply } from './choose.ts';
import type { RequesterOptions } from './context.ts';
import { Distrust } from './distrust.ts';
import { ttlOf } from './lifetime.ts';
import { demandOf } from './request.ts';
import { BENEFIT_OF_DOUBT, NO_BID_BY_STREAM, presumedDistrust, TAKES_ONLY_CALLS } from './silence.ts';

/** Enough to ride out a bidder's restart, and few enough to tell a person within a second that it is away. */
const ATTEMPTS = 4;

/** How any one bidder is asked about a request. No reply means that it may still bid. */
export class Inquiry {
  readonly #options: RequesterOptions;
  readonly #bidders: Bidders;
  readonly #contract: ComputeContract;
  readonly #distrust: Distrust;
  readonly #rfp: StrongRef;
  /** When each bidder that we cannot call was first waited for. */
  readonly #uncalled = new Map<string, number>();

  constructor(options: RequesterOptions, bidders: Bidders, contract: ComputeContract, rfp: StrongRef) {
    this.#options = options;
    this.#bidders = bidders;
    this.#contract = contract;
    this.#distrust = new Distrust(options.party, contract);
    this.#rfp = rfp;
  }

  /** What is said of one that never replied. */
  silenceOf(did: string): Reply {
    return this.#uncalled.has(did)
      ? NO_BID_BY_STREAM
      : { verdict: 'offline', reason: 'NoBid', message: 'made no bid' };
  }

  /** Why its offering rules it out, if it does. */
  async passOver(did: string, named: boolean): Promise<Reply | undefined> {
    const [vm, listing] = [demandOf(this.#contract), await this.#bidders.listing(did)];
    const { iroh, runtime } = this.#options;
    const listed = judgeListing(listing, { vm, named, iroh: !!iroh, now: runtime.clock.now() });
    if (listed.usable) return this.#tooBrief(did, listing.offering?.maxLifetimeSeconds);
    const { code, reason, next } = listed;
    return { verdict: code === 'Offline' ? 'offline' : 'declined', reason: code, message: reason, next };
  }

  async #tooBrief(did: string, longestSeconds = Infinity): Promise<Reply | undefined> {
    if (longestSeconds >= ttlOf(this.#contract)) return undefined;
    // Or any stranger's offering could shorten our request.
    const distrust = await this.#distrust.of(did, 'might bid');
    return distrust ?? { verdict: 'declined', ...tooLong(longestSeconds), longestSeconds };
  }

  async submit(did: string): Promise<Reply | undefined> {
    const { party } = this.#options;
    const { byCall, delivery } = await this.#bidders.routeTo(did);
    if (!byCall) return delivery === 'xrpc' ? TAKES_ONLY_CALLS : this.#awaitUncalled(did);
    const { declined } = await this.#bidders.call(did, (bidder) => submitRfp(party, bidder, this.#rfp));
    if (!declined) return this.readBid(did);
    const { kind, code = kind === 'capacity' ? 'Full' : 'Declined', reason, next } = declined;
    const message = declined.code ? reason : `declined: ${reason}`;
    const reply: Reply = { verdict: 'declined', reason: code, message, next };
    if (code === 'Untrusted') return this.#distrust.addTo(did, reply);
    // Nobody is waited for whose bid would be turned down.
    return (code === PREPARING && (await this.#distrust.of(did, 'would bid'))) || reply;
  }

  /** A bidder that has the request from a stream cannot say no, so it is waited for only while it may yet say yes. */
  async #awaitUncalled(did: string): Promise<Reply | undefined> {
    const { party, runtime } = this.#options;
    const since = this.#uncalled.get(did);
    if (since === undefined) this.#uncalled.set(did, runtime.clock.now());
    const bid = await this.readBid(did);
    if (bid) return bid;
    const ours = await this.#distrust.of(did, 'might bid');
    if (ours?.reason === 'TrustUnknown') return ours;
    if (!ours && (since === undefined || runtime.clock.now() - since < BENEFIT_OF_DOUBT)) return undefined;
    const theirs = await presumedDistrust(party, did);
    if (!ours || !theirs) return ours ?? theirs;
    const reply = await this.#distrust.addTo(did, theirs);
    return reply === theirs ? ours : reply;
  }

  async readBid(did: string): Promise<Reply | undefined> {
    const { party } = this.#options;
    const found = await findBid(party, did, this.#rfp);
    if (!found) return undefined;
    const { bid, terms } = found;
    const seen = { uri: bid.uri, cost: terms.cost };
    const distrust = await this.#distrust.of(did, 'has bid', terms.type);
    if (distrust) return { ...seen, ...distrust };
    const issuer = this.#contract.spec.secretsRef && (await issuerOf(party, bid));
    return { ...seen, verdict: 'considered', offer: { bid: refOf(bid), free: terms.free, issuer } };
  }

  /** Tries a few times, and turns a failure into what is said of the bidder. */
  async persist(inquire: () => Promise<Reply | undefined>): Promise<Reply | undefined> {
    for (let attempt = 0; ; attempt++) {
      const isLast = attempt + 1 === ATTEMPTS;
      try {
        const reply = await inquire();
        // Our own lookups may fail for a moment, as a call may.
        if (isLast || reply?.verdict !== 'policyRejected' || reply.reason !== 'TrustUnknown') return reply;
      } catch (error) {
        const message = messageOf(error);
        if (hasReason(error, 'ClockSkew'))
          return {
            verdict: 'declined',
            reason: 'ClockSkew',
            message: `cannot be asked: ${message}`,
            next: TO_SET_CLOCK,
          };
        if (isLast && hasReason(error, 'RateLimitExceeded'))
          return { verdict: 'declined', reason: 'Busy', message: `cannot be asked now (${message})` };
        if (hasReason(error, 'InvalidRecord') || isFinalRefusal(error)) {
          return { verdict: 'declined', reason: 'Declined', message: `cannot be dealt with: ${message}` };
        }
        const away =
          hasReason(error, 'UnknownIdentity', 'Blocked') ||
          (error instanceof XrpcError && error.reason === 'Suspended');
        if (away || isLast)
          return {
            verdict: 'offline',
            reason: 'Offline',
            message: `does not answer (${message})`,
            next: hasReason(error, 'Blocked') ? error.next : undefined,
          };
      }
      await delay(this.#options.runtime.clock, backoff(attempt, 100, 400));
    }
  }
}
