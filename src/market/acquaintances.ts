import { InFlight } from '../atproto/in-flight.ts';
import { Allowance } from '../host/allowance.ts';
import { HOUR, SECOND } from '../host/clock.ts';
import { Lru } from '../host/lru.ts';
import { readerOf } from './association-reader.ts';
import type { Party } from './party.ts';
import { Sides } from './policies-sides.ts';
import { vouchedFor } from './vouch.ts';

type Sources = Pick<Party, 'did' | 'directory' | 'repos' | 'clock'>;

const MEMORY = HOUR;
const LIST_LIFE = 5 * SECOND;
const WALK_PERIOD = 10 * SECOND;
const WALKS_IN_PERIOD = 10;

/**
 * Those for whom a party vouches, and their agents. This decides only how much they may ask: every deal is still
 * judged afresh by policy. It is consulted during floods, so its own lookups are few, and one that fails is a "no".
 */
export class Acquaintances {
  readonly #party: Sources;
  readonly #until = new Lru<number>(4096);
  readonly #walks = new InFlight<boolean>();
  readonly #walksOfEach: Allowance;
  readonly #walksOfAll: Allowance;
  #vouched: { dids: Promise<Set<string>>; at: number } | undefined;

  constructor(party: Sources) {
    this.#party = party;
    this.#walksOfEach = new Allowance(party.clock, 1, WALK_PERIOD);
    this.#walksOfAll = new Allowance(party.clock, WALKS_IN_PERIOD, WALK_PERIOD);
  }

  has(did: string): boolean {
    return did === this.#party.did || (this.#until.get(did) ?? 0) > this.#party.clock.now();
  }

  /** Reads our own repo and no other, so that no stranger can make it slow or use it up. */
  async isVouchedFor(did: string): Promise<boolean> {
    const now = this.#party.clock.now();
    if (this.has(did)) return true;
    if (!this.#vouched || Math.abs(now - this.#vouched.at) >= LIST_LIFE) {
      const listed = vouchedFor(this.#party).catch(() => []);
      this.#vouched = { dids: listed.then((dids) => new Set(dids)), at: now };
    }
    return this.#note(did, (await this.#vouched.dids).has(did));
  }

  async recognise(did: string): Promise<boolean> {
    return (await this.isVouchedFor(did)) || this.#walks.share(did, () => this.#walk(did).catch(() => false));
  }

  async #walk(did: string): Promise<boolean> {
    if (this.has(did)) return true;
    if (this.#walksOfEach.wait(did) > 0 || this.#walksOfAll.take('') > 0) return false;
    this.#walksOfEach.take(did);
    const { did: ours, clock } = this.#party;
    const sides = new Sides(readerOf(this.#party, AbortSignal.timeout(WALK_PERIOD)), clock.now());
    return this.#note(did, (await sides.areOne(ours, did)) || (await sides.vouches(ours, did)));
  }

  #note(did: string, isTrusted: boolean): boolean {
    if (isTrusted) this.#until.set(did, this.#party.clock.now() + MEMORY);
    return isTrusted;
  }
}
