import { listReposByCollection } from '../atproto/repos.ts';
import { hasReason, TenderError } from '../host/errors.ts';
import { NSID } from '../market/nsid.ts';
import { endpointOf, judgeListing, type Listing, readListing } from '../market/offering.ts';
import type { Callee } from '../market/submit.ts';
import { vouchedFor } from '../market/vouch.ts';
import type { RequesterOptions } from './context.ts';

export const MAX_BIDDERS = 256;

/** A bidder, and the largest machine that it sells. */
export interface Offer {
  did: string;
  maxCpus?: number;
  maxMem?: string;
  maxDisk?: string;
}

/** A size that exceeds no bidder's limits. */
export const ANY_SIZE = { cpus: 1, mem: '1M', disk: '1M' };

/** Who the bidders are, and where they take calls. */
export class Bidders {
  readonly #options: RequesterOptions;
  readonly #endpoints = new Map<string, string>();

  constructor(options: RequesterOptions) {
    this.#options = options;
  }

  /** One list for each source, so that a slow relay holds up nobody who is known another way. */
  discover(): Promise<string[]>[] {
    const { party, relayUrls } = this.#options;
    return [
      vouchedFor(party),
      ...relayUrls.map((relay) => listReposByCollection(party.http, relay, NSID.offering)),
    ];
  }

  async offers(flavor?: string, isolation?: string): Promise<Offer[]> {
    const { object, runtime } = this.#options;
    const named = object.spec.bidderDIDs;
    const failures: unknown[] = [];
    const nothing = (error: unknown) => {
      if (!hasReason(error, 'InvalidRecord', 'UnknownIdentity', 'Blocked')) failures.push(error);
      return [];
    };
    const offerOf = async (did: string): Promise<Offer[]> => {
      const listing = await this.listing(did);
      const vm = { ...ANY_SIZE, flavor, isolation };
      const { usable } = judgeListing(listing, { vm, named: named.includes(did), now: runtime.clock.now() });
      const { maxCpus, maxMem, maxDisk } = listing.offering ?? {};
      return usable ? [{ did, maxCpus, maxMem, maxDisk }] : [];
    };
    const found = await Promise.all(this.discover().map((source) => source.catch(nothing)));
    const dids = [...new Set([...named, ...found.flat()])].slice(0, MAX_BIDDERS);
    const offers = (await Promise.all(dids.map((did) => offerOf(did).catch(nothing)))).flat();
    if (offers.length === 0 && failures.length > 0) throw failures[0];
    return offers;
  }

  async listing(did: string): Promise<Listing> {
    const listing = await readListing(this.#options.party, did);
    const endpoint = endpointOf(listing);
    if (endpoint) this.#endpoints.set(did, endpoint);
    return listing;
  }

  /** Makes a call at the endpoint in the bidder's offering, which is read again after a failure. */
  async call<T>(did: string, action: (bidder: Callee) => Promise<T>): Promise<T> {
    const service = this.#endpoints.get(did) ?? endpointOf(await this.listing(did));
    if (!service) throw new TenderError('Unreachable', `${did} names no endpoint`);
    try {
      return await action({ did, service });
    } catch (error) {
      this.#endpoints.delete(did);
      throw error;
    }
  }
}
