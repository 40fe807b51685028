import type { Directory } from '../atproto/directory.ts';
import { InFlight } from '../atproto/in-flight.ts';
import { refuseFor } from '../atproto/limits.ts';
import type { Repos } from '../atproto/repos.ts';
import { Allowance } from '../host/allowance.ts';
import { type Clock, MINUTE, SECOND } from '../host/clock.ts';
import { Acquaintances } from './acquaintances.ts';

/** So many at once, which come back evenly over so many milliseconds. */
type Rate = readonly [amount: number, period: number];

/** For a DID that we know, for each stranger, and for all strangers together, since DIDs are free. */
type Rates = Record<'known' | 'stranger' | 'strangers', Rate>;

const CALLS: Rates = {
  known: [2000, 4 * SECOND],
  stranger: [30, 15 * SECOND],
  strangers: [300, 30 * SECOND],
};

/** Each has an allowance of its own, so that no flood of one kind uses up another's, least of all that of releases. */
export const RATES = {
  requests: CALLS,
  accepts: CALLS,
  events: CALLS,
  renewals: CALLS,
  tunnels: CALLS,
  /** Those that we are told of. */
  bids: CALLS,
  /** Those that we make, each of which is a write to our PDS. */
  offers: { known: [1000, 200 * SECOND], stranger: [10, 10 * MINUTE], strangers: [60, 20 * MINUTE] },
  /** Calls of a gateway's cluster methods. */
  calls: { ...CALLS, known: [200, 10 * SECOND] },
  /** Of the DID that a token claims. A forger can use up another's, but only by filling the cache for it. */
  lookups: { known: [10, 10 * SECOND], stranger: [10, 10 * SECOND], strangers: [100, 10 * SECOND] },
} satisfies Record<string, Rates>;

export type Purpose = keyof typeof RATES;

/** A deal that is under way is no claim to new ones. */
const FOR_THE_TRUSTED: Purpose[] = ['requests', 'offers'];

/** Limits the work that others can cause a party. Nobody is looked up for it until a stranger's allowance has run out. */
export class Gate {
  readonly acquaintances: Acquaintances;
  /** Whether a deal with this DID is under way. The party's service sets it. */
  isPartner: (did: string) => boolean = () => false;
  readonly #clock: Clock;
  readonly #directory: Directory;
  readonly #allowances = new Map<string, Allowance>();
  readonly #lookups = new InFlight<string | undefined>();

  constructor(party: { did: string; directory: Directory; repos: Repos; clock: Clock }) {
    this.acquaintances = new Acquaintances(party);
    this.#clock = party.clock;
    this.#directory = party.directory;
  }

  /** Counts one more for `did`, or throws 429. */
  async admit(purpose: Purpose, did: string): Promise<void> {
    const isKnown =
      this.acquaintances.has(did) || (!FOR_THE_TRUSTED.includes(purpose) && this.isPartner(did));
    if (!isKnown) {
      const [own, shared] = [this.#allowance(purpose, 'stranger'), this.#allowance(purpose, 'strangers')];
      const ownWait = own.wait(did);
      const wait = ownWait || shared.take('');
      if (wait === 0) return void own.take(did);
      if (!(await this.acquaintances.recognise(did)))
        refuseFor(wait, `${purpose} for ${ownWait ? 'one DID' : 'DIDs'} with no vouch`);
    }
    refuseFor(this.#allowance(purpose, 'known').take(did), `${purpose} for one DID`);
  }

  /** As the directory's, for a DID that a caller only claims so far. */
  signingKey(did: string, { fresh = false } = {}): Promise<string | undefined> {
    if (!fresh && this.#directory.knows(did)) return this.#directory.signingKey(did);
    return this.#lookups.share(did, async () => {
      await this.admit('lookups', did);
      return this.#directory.signingKey(did, { fresh });
    });
  }

  #allowance(purpose: Purpose, who: keyof Rates): Allowance {
    const key = `${purpose} ${who}`;
    const [amount, period] = RATES[purpose][who];
    const allowance = this.#allowances.get(key) ?? new Allowance(this.#clock, amount, period);
    this.#allowances.set(key, allowance);
    return allowance;
  }
}
