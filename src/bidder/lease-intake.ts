import type { StrongRef } from '../atproto/records.ts';
import type { Cache } from '../control/cache.ts';
import { timestamp } from '../host/clock.ts';
import { eachAtOnce } from '../host/each.ts';
import { Bid } from '../kinds/bid.ts';
import { findLease } from '../market/lease.ts';
import type { Renewals } from '../market/procedures.ts';
import { authorOf } from '../market/refs.ts';
import { unlessRefused } from '../market/serve.ts';
import { leaseUri } from '../market/uris.ts';
import { retryOnConflict } from '../store/store.ts';
import type { BidderOptions } from './context.ts';

const AT_ONCE = 8;

/** Writes a requester's renewals, and its requests for a later expiry, to their Bids. Those of anyone else find no Bid. */
export class LeaseIntake {
  readonly #options: BidderOptions;
  readonly #write: { manager: string };
  readonly #leasedAt: (uri: string) => Bid[];

  constructor(options: BidderOptions, manager: string, bids: Cache<Bid>) {
    this.#options = options;
    this.#write = { manager };
    this.#leasedAt = bids.index(({ spec, status: { phase, lease, receipt } }) =>
      phase === 'Won' && lease && receipt ? leaseUri(spec.requesterDid, receipt) : undefined,
    );
  }

  /** Resolves to the receipts whose renewal is stored. */
  async call({ renew = [], extend = [] }: Renewals, caller: string): Promise<string[]> {
    await this.#options.party.gate.admit('renewals', caller);
    const asked = new Set([...renew, ...extend]);
    const renewed: string[] = [];
    await eachAtOnce([...asked], AT_ONCE, async (uri) => {
      const bid = this.#bidOf(caller, uri);
      if (bid && renew.includes(uri) && (await this.#renew(bid))) renewed.push(uri);
      if (bid && extend.includes(uri)) await this.findExtension(bid).catch(unlessRefused);
    });
    return renewed;
  }

  /** Word from a stream of a lease record. */
  async hint(ref: StrongRef): Promise<void> {
    await this.#options.party.gate.admit('renewals', authorOf(ref));
    for (const bid of this.#leasedAt(ref.uri)) await this.findExtension(bid);
  }

  async findExtension({ metadata, spec, status: { lease, receipt } }: Bid): Promise<void> {
    const { party, runtime } = this.#options;
    if (!lease || !receipt || spec.release) return;
    const asked = (await findLease(party, spec.requesterDid, receipt))?.value;
    if (!asked || asked.askedAt === spec.extension?.askedAt) return;
    const extension = { until: timestamp(Date.parse(asked.expiresAt)), askedAt: asked.askedAt };
    await runtime.store.patch(Bid, metadata, { spec: { extension } }, this.#write);
  }

  #bidOf(caller: string, uri: string): Bid | undefined {
    // Our own receipts are well formed, so this also leaves out any URI that names no record.
    if (!uri.startsWith(`at://${this.#options.party.did}/`) || uri.split('/').length !== 5) return undefined;
    return this.#leasedAt(leaseUri(caller, { uri })).find(({ status }) => status.receipt?.uri === uri);
  }

  /** A lapse is stored on the Bid too, and each write is on the version that was read, so only one of the two happens. */
  #renew({ metadata }: Bid): Promise<boolean> {
    const { store, clock } = this.#options.runtime;
    return retryOnConflict(async () => {
      const bid = await store.get(Bid, metadata);
      if (bid?.status.phase !== 'Won' || bid.spec.release || bid.metadata.deletionTimestamp) return false;
      const { resourceVersion } = bid.metadata;
      const patch = { metadata: { resourceVersion }, spec: { renewedAt: timestamp(clock.now()) } };
      await store.patch(Bid, metadata, patch, this.#write);
      return true;
    });
  }
}
