import type { StrongRef } from '../atproto/records.ts';
import { XrpcError } from '../atproto/xrpc.ts';
import { backoff, delay, timestamp } from '../host/clock.ts';
import { hasReason, messageOf } from '../host/errors.ts';
import { TO_SET_CLOCK } from '../kinds/clocks.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import { PREPARING } from '../kinds/names.ts';
import { findBid } from '../market/bid.ts';
import { judgeListing, tooLong } from '../market/offering.ts';
import { refOf } from '../market/refs.ts';
import { isFinalRefusal, submitRfp } from '../market/submit.ts';
import { issuerOf } from '../market/workload-identity.ts';
import type { Bidders } from './bidders.ts';
import type { Answer, Reply } from './choose.ts';
import type { RequesterOptions } from './context.ts';
import { isStranger, type Lead, MAX_BIDDERS } from './discovery.ts';
import { Distrust } from './distrust.ts';
import { ttlOf } from './lifetime.ts';
import { demandOf } from './request.ts';
import { BENEFIT_OF_DOUBT, NO_BID_BY_STREAM, presumedDistrust, TAKES_ONLY_CALLS } from './silence.ts';

/** Enough to ride out a bidder's restart, and few enough to tell a person within a second that it is away. */
const ATTEMPTS = 4;

/**
 * The asking of bidders for one request, all at once and in the background. None of it needs storing:
 * after a restart, asking again brings the same bids.
 */
export class Round {
  readonly #options: RequesterOptions;
  readonly #bidders: Bidders;
  readonly #contract: ComputeContract;
  readonly #distrust: Distrust;
  readonly #rfp: StrongRef;
  readonly #onChange: () => void;
  /** Undefined for a bidder who has not answered yet. */
  readonly #answers = new Map<string, Answer | undefined>();
  /** The work under way for each bidder, which takes turns. */
  readonly #turns = new Map<string, Promise<void>>();
  /** When each bidder that we cannot call was first waited for. */
  readonly #uncalled = new Map<string, number>();
  readonly #admitted = { trusted: 0, strangers: 0 };
  #searches = 0;
  #mayWiden: boolean;
  /** Why a source of bidders could not be read, if one could not. */
  searchError: unknown;

  constructor(
    options: RequesterOptions,
    bidders: Bidders,
    contract: ComputeContract,
    rfp: StrongRef,
    onChange: () => void,
  ) {
    this.#options = options;
    this.#bidders = bidders;
    this.#contract = contract;
    this.#distrust = new Distrust(options.party, contract);
    this.#rfp = rfp;
    this.#onChange = onChange;
    for (const answer of contract.status.bids ?? []) if (answer.verdict === 'refused') this.record(answer);

    const pinned = contract.spec.bidderDids ?? [];
    this.#mayWiden = pinned.length === 0;
    for (const did of pinned.length > 0 ? pinned : options.object.spec.bidderDIDs)
      this.#ask({ did, source: 'configured' });
    for (const { leads } of pinned.length > 0 ? [] : bidders.discovery.near()) void this.#search(leads);
  }

  get answers(): Answer[] {
    return [...this.#answers.values()].filter((answer) => answer !== undefined);
  }

  /** Those who took the request, and have neither bid nor declined. */
  get silent(): string[] {
    return [...this.#answers].flatMap(([did, answer]) => (answer ? [] : did));
  }

  /** What is said of the silent once the window has closed. */
  get silences(): Answer[] {
    const noBid: Reply = { verdict: 'offline', reason: 'NoBid', message: 'made no bid' };
    return this.silent.map((did) => ({ did, ...(this.#uncalled.has(did) ? NO_BID_BY_STREAM : noBid) }));
  }

  get isAsking(): boolean {
    return this.#searches > 0 || this.#turns.size > 0;
  }

  record(answer: Answer): void {
    this.#answers.set(answer.did, answer);
  }

  /** Looks for a bid from `did`, which may have heard of the request by other means than our asking. */
  lookFor(did: string): void {
    const { bidderDids = [], isolation, flavor, nodeJoin } = this.#contract.spec;
    const isNew = !this.#answers.has(did);
    if (isNew && ((bidderDids.length > 0 && !bidderDids.includes(did)) || !this.#admit(did, true))) return;
    const inquire = async () => {
      // A bidder that does not know our additions would bid all the same, so only its offering can tell.
      const isDoubtful = (isNew || this.#answers.get(did)) && (isolation || flavor || nodeJoin);
      return (isDoubtful && (await this.#passOver(did, true))) || this.#readBid(did);
    };
    this.#inTurn(did, inquire, { hasBid: true });
  }

  /** Looks for the bids of the silent. One that was slow to decline can say so only when it is asked again. */
  press(): void {
    this.#widen();
    for (const did of this.silent)
      this.#inTurn(did, async () => (await this.#readBid(did)) ?? this.#submit(did).catch(() => undefined));
  }

  /** Asks those who were preparing again. Their last answer stands until the next. */
  askAgain(): void {
    for (const { did, reason } of this.answers)
      if (reason === PREPARING && !this.#turns.has(did)) this.#inTurn(did, () => this.#submit(did));
  }

  async #search(leads: Promise<Lead[]>): Promise<void> {
    this.#searches++;
    try {
      for (const lead of await leads) this.#ask(lead);
    } catch (error) {
      this.searchError = error;
    }
    this.#searches--;
    if (!this.isAsking) this.#changed();
  }

  /** Other people's repos are searched only when the near bidders fall short, so a usual rental pays nothing for it. */
  #widen(): void {
    if (!this.#mayWiden || this.answers.some(({ offer }) => offer?.free)) return;
    this.#mayWiden = false;
    void this.#search(this.#bidders.discovery.far());
  }

  #changed(): void {
    if (!this.isAsking && this.silent.length === 0) this.#widen();
    this.#onChange();
  }

  #admit(did: string, stranger: boolean): boolean {
    if (this.#answers.has(did) || this.#admitted[stranger ? 'strangers' : 'trusted']++ >= MAX_BIDDERS)
      return false;
    const denied = this.#contract.spec.denyBidderDids?.includes(did);
    this.#answers.set(
      did,
      denied ? { did, verdict: 'denied', reason: 'Denied', message: 'is denied' } : undefined,
    );
    return !denied;
  }

  #ask(lead: Lead): void {
    const [{ did }, named] = [lead, lead.source === 'configured'];
    if (!this.#admit(did, isStranger(lead))) return;
    this.#inTurn(did, async () => (await this.#passOver(did, named)) ?? this.#submit(did));
  }

  async #passOver(did: string, named: boolean): Promise<Reply | undefined> {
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

  async #submit(did: string): Promise<Reply | undefined> {
    const { party } = this.#options;
    const { byCall, delivery } = await this.#bidders.routeTo(did);
    if (!byCall) return delivery === 'xrpc' ? TAKES_ONLY_CALLS : this.#awaitUncalled(did);
    const { declined } = await this.#bidders.call(did, (bidder) => submitRfp(party, bidder, this.#rfp));
    if (!declined) return this.#readBid(did);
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
    const bid = await this.#readBid(did);
    if (bid) return bid;
    const ours = await this.#distrust.of(did, 'might bid');
    if (ours?.reason === 'TrustUnknown') return ours;
    if (!ours && (since === undefined || runtime.clock.now() - since < BENEFIT_OF_DOUBT)) return undefined;
    const theirs = await presumedDistrust(party, did);
    if (!ours || !theirs) return ours ?? theirs;
    const reply = await this.#distrust.addTo(did, theirs);
    return reply === theirs ? ours : reply;
  }

  async #readBid(did: string): Promise<Reply | undefined> {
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

  #inTurn(did: string, inquire: () => Promise<Reply | undefined>, { hasBid = false } = {}): void {
    const turn = (this.#turns.get(did) ?? Promise.resolve()).then(async () => {
      const earlier = this.#answers.get(did);
      const isOpen = !earlier || earlier.reason === PREPARING || (hasBid && isDisprovedByBid(earlier));
      const reply = isOpen ? await this.#persist(inquire) : undefined;
      if (reply) this.record({ did, ...reply, arrivedAt: timestamp(this.#options.runtime.clock.now()) });
      else if (isOpen) this.#answers.set(did, undefined);
      if (this.#turns.get(did) === turn) this.#turns.delete(did);
      if (reply || !this.isAsking) this.#changed();
    });
    this.#turns.set(did, turn);
  }

  async #persist(inquire: () => Promise<Reply | undefined>): Promise<Reply | undefined> {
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
          return { verdict: 'offline', reason: 'Offline', message: `does not answer (${message})` };
      }
      await delay(this.#options.runtime.clock, backoff(attempt, 100, 400));
    }
  }
}

/** That a bidder is away, or distrusts us, is only ever our best guess. */
function isDisprovedByBid({ verdict, reason }: Answer): boolean {
  return verdict === 'offline' || (verdict === 'declined' && reason === 'Untrusted');
}
