import { type Ancestry, type Reader, walk } from './association.ts';
import { vouchesFor } from './vouch.ts';

/** What one decision has learnt of its parties. A party's side is itself and its ancestors. A failed lookup throws. */
export class Sides {
  readonly #reader: Reader;
  readonly #now: number;
  readonly #ancestries = new Map<string, Promise<Ancestry>>();
  readonly #vouches = new Map<string, Promise<boolean>>();
  /** Whether a walk stopped at its limits, so that a side may be larger than was seen. */
  truncated = false;

  constructor(reader: Reader, now: number) {
    this.#reader = reader;
    this.#now = now;
  }

  /** Whether `theirs` is `ours`, is operated by it, or has the same operator. */
  async areOne(ours: string, theirs: string): Promise<boolean> {
    if (ours === theirs) return true;
    const [our, their] = await Promise.all([this.#ancestry(ours), this.#ancestry(theirs)]);
    return their.roots[0] === ours || their.roots.some((root) => our.roots.includes(root));
  }

  vouchesItself(voucher: string, subject: string): Promise<boolean> {
    return once(this.#vouches, `${voucher} ${subject}`, () => vouchesFor(this.#reader, voucher, subject));
  }

  /** Whether anyone on the side of `from` vouches for anyone on the side of `to`. */
  async vouches(from: string, to: string): Promise<boolean> {
    const [vouchers, subjects] = await Promise.all([this.members(from), this.members(to)]);
    for (const voucher of vouchers) {
      const answers = await Promise.all(subjects.map((subject) => this.vouchesItself(voucher, subject)));
      if (answers.includes(true)) return true;
    }
    return false;
  }

  /** `did` first. */
  async members(did: string): Promise<string[]> {
    return [did, ...(await this.#ancestry(did)).ancestors.map((ancestor) => ancestor.did)];
  }

  #ancestry(did: string): Promise<Ancestry> {
    return once(this.#ancestries, did, async () => {
      const ancestry = await walk(this.#reader, did, { now: this.#now });
      if (ancestry.errors.length > 0) throw ancestry.errors[0];
      this.truncated ||= ancestry.truncated;
      return ancestry;
    });
  }
}

function once<T>(known: Map<string, T>, key: string, make: () => T): T {
  const value = known.get(key) ?? make();
  known.set(key, value);
  return value;
}
