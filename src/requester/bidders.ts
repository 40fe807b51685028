import { hasReason, TenderError } from '../host/errors.ts';
import { usesCalls } from '../kinds/delivery.ts';
import { endpointOf, judgeListing, type Listing, readListing, takesNoCalls } from '../market/offering.ts';
import type { Callee } from '../market/submit.ts';
import type { RequesterOptions } from './context.ts';
import { Discovery, MAX_BIDDERS, ranked } from './discovery.ts';

/** A bidder, and the largest machine that it sells. */
export interface Offer {
  did: string;
  maxCpus?: number;
  maxMem?: string;
  maxDisk?: string;
}

/** A size that exceeds no bidder's limits. */
export const ANY_SIZE = { cpus: 1, mem: '1M', disk: '1M' };

export interface Route {
  /** Whether we make calls and it takes them. Otherwise it must find our records in a stream. */
  byCall: boolean;
  /** What its offering says of its delivery, if we do not call it. Other implementations say nothing. */
  delivery?: string;
}

/** Who the bidders are, and where they take calls. */
export class Bidders {
  readonly discovery: Discovery;
  readonly #options: RequesterOptions;
  readonly #endpoints = new Map<string, string>();

  constructor(options: RequesterOptions) {
    this.#options = options;
    this.discovery = new Discovery(options.party, options.relayUrls);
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
    const near = this.discovery.near().map(({ leads }) => leads.catch(nothing));
    const found = await Promise.all([...near, this.discovery.far()]);
    const dids = [...new Set([...named, ...ranked(found.flat()).keys()])].slice(0, MAX_BIDDERS);
    const offers = (await Promise.all(dids.map((did) => offerOf(did).catch(nothing)))).flat();
    if (offers.length === 0 && failures.length > 0) throw failures[0];
    return offers;
  }

  async listing(did: string): Promise<Listing> {
    const listing = await readListing(this.#options.party, did);
    const endpoint = endpointOf(listing);
    if (endpoint && !takesNoCalls(listing)) this.#endpoints.set(did, endpoint);
    else this.#endpoints.delete(did);
    return listing;
  }

  async routeTo(did: string): Promise<Route> {
    const weCall = usesCalls(this.#options.object.spec);
    if (weCall && this.#endpoints.has(did)) return { byCall: true };
    const listing = await this.listing(did);
    return weCall && !takesNoCalls(listing)
      ? { byCall: true }
      : { byCall: false, delivery: listing.offering?.delivery };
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
