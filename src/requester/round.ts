import type { StrongRef } from '../atproto/records.ts';
import { timestamp } from '../host/clock.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import { PREPARING } from '../kinds/names.ts';
import type { Bidders } from './bidders.ts';
import type { Answer, Reply } from './choose.ts';
import type { RequesterOptions } from './context.ts';
import { isStranger, type Lead, MAX_BIDDERS } from './discovery.ts';
import { Inquiry } from './inquiry.ts';

/**
 * The asking of bidders for one request, all at once and in the background. None of it needs storing:
 * after a restart, asking again brings the same bids.
 */
export class Round {
  readonly #options: RequesterOptions;
  readonly #bidders: Bidders;
  readonly #contract: ComputeContract;
  readonly #inquiry: Inquiry;
  readonly #onChange: () => void;
  /** Undefined for a bidder who has not answered yet. */
  readonly #answers = new Map<string, Answer | undefined>();
  /** The work under way for each bidder, which takes turns. */
  readonly #turns = new Map<string, Promise<void>>();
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
    this.#inquiry = new Inquiry(options, bidders, contract, rfp);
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
    return this.silent.map((did) => ({ did, ...this.#inquiry.silenceOf(did) }));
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
      return (isDoubtful && (await this.#inquiry.passOver(did, true))) || this.#inquiry.readBid(did);
    };
    this.#inTurn(did, inquire, { hasBid: true });
  }

  /** Looks for the bids of the silent. One that was slow to decline can say so only when it is asked again. */
  press(): void {
    this.#widen();
    for (const did of this.silent)
      this.#inTurn(
        did,
        async () => (await this.#inquiry.readBid(did)) ?? this.#inquiry.submit(did).catch(() => undefined),
      );
  }

  /** Asks those who were preparing again. Their last answer stands until the next. */
  askAgain(): void {
    for (const { did, reason } of this.answers)
      if (reason === PREPARING && !this.#turns.has(did)) this.#inTurn(did, () => this.#inquiry.submit(did));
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
    this.#inTurn(did, async () => (await this.#inquiry.passOver(did, named)) ?? this.#inquiry.submit(did));
  }

  #inTurn(did: string, inquire: () => Promise<Reply | undefined>, { hasBid = false } = {}): void {
    const turn = (this.#turns.get(did) ?? Promise.resolve()).then(async () => {
      const earlier = this.#answers.get(did);
      const isOpen = !earlier || earlier.reason === PREPARING || (hasBid && isDisprovedByBid(earlier));
      const reply = isOpen ? await this.#inquiry.persist(inquire) : undefined;
      if (reply) this.record({ did, ...reply, arrivedAt: timestamp(this.#options.runtime.clock.now()) });
      else if (isOpen) this.#answers.set(did, undefined);
      if (this.#turns.get(did) === turn) this.#turns.delete(did);
      if (reply || !this.isAsking) this.#changed();
    });
    this.#turns.set(did, turn);
  }
}

/** That a bidder is away, or distrusts us, is only ever our best guess. */
function isDisprovedByBid({ verdict, reason }: Answer): boolean {
  return verdict === 'offline' || (verdict === 'declined' && reason === 'Untrusted');
}
