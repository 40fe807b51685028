import { hasReason, TenderError } from '../host/errors.ts';
import { usesCalls } from '../kinds/delivery.ts';
import { judgeListing } from '../market/offering-fit.ts';
import {
  endpointOf,
  isFresh,
  type Listing,
  readListing,
  takesNoCalls,
  ticketOf,
} from '../market/offering.ts';
import type { Callee } from '../market/submit.ts';
import type { RequesterOptions } from './context.ts';
import { Discovery, MAX_BIDDERS, ranked } from './discovery.ts';

/** The origin that a server behind dumbpipe is called by. */
const BEHIND_TICKET = 'http://localhost';

/** A bidder, and the largest machine that it sells. */
export interface Offer {
  did: string;
  maxCpus?: number;
  maxMem?: string;
  maxDisk?: string;
  /** Whether its heartbeat is fresh. One that the user named is on offer without. */
  isAlive: boolean;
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
  readonly #endpoints = new Map<string, Callee[]>();
  /** By DID, the `service` that last answered in place of another. */
  readonly #answered = new Map<string, string>();

  constructor(options: RequesterOptions) {
    this.#options = options;
    this.discovery = new Discovery(options.party, options.relayUrls);
  }

  async offers(flavor?: string, isolation?: string, pinned: string[] = []): Promise<Offer[]> {
    const { object, runtime, iroh } = this.#options;
    const named = pinned.length > 0 ? pinned : object.spec.bidderDIDs;
    const failures: unknown[] = [];
    const nothing = (error: unknown) => {
      if (!hasReason(error, 'InvalidRecord', 'UnknownIdentity', 'Blocked')) failures.push(error);
      return [];
    };
    const offerOf = async (did: string): Promise<Offer[]> => {
      const listing = await this.listing(did);
      const vm = { ...ANY_SIZE, flavor, isolation };
      const { usable } = judgeListing(listing, {
        vm,
        named: named.includes(did),
        iroh: !!iroh,
        now: runtime.clock.now(),
      });
      const { maxCpus, maxMem, maxDisk } = listing.offering ?? {};
      const isAlive = isFresh(listing.heartbeat, runtime.clock.now());
      return usable ? [{ did, maxCpus, maxMem, maxDisk, isAlive }] : [];
    };
    const near = () => this.discovery.near().map(({ leads }) => leads.catch(nothing));
    const found = pinned.length > 0 ? [] : await Promise.all([...near(), this.discovery.far()]);
    const dids = [...new Set([...named, ...ranked(found.flat()).keys()])].slice(0, MAX_BIDDERS);
    const offers = (await Promise.all(dids.map((did) => offerOf(did).catch(nothing)))).flat();
    if (offers.length === 0 && failures.length > 0) throw failures[0];
    return offers;
  }

  async listing(did: string): Promise<Listing> {
    const listing = await readListing(this.#options.party, did);
    const endpoints = this.endpointsIn(did, listing);
    if (endpoints.length > 0) this.#endpoints.set(did, endpoints);
    else this.#endpoints.delete(did);
    return listing;
  }

  /** Where the listing says that its bidder takes calls. */
  endpointsIn(did: string, listing: Listing): Callee[] {
    if (takesNoCalls(listing)) return [];
    const { iroh } = this.#options;
    const [origin, ticket] = [endpointOf(listing), ticketOf(listing)];
    return [
      ...(origin ? [{ did, service: origin }] : []),
      ...(iroh && ticket ? [{ did, service: BEHIND_TICKET, http: iroh.http(ticket) }] : []),
    ];
  }

  async routeTo(did: string): Promise<Route> {
    const weCall = usesCalls(this.#options.object.spec);
    if (weCall && this.#endpoints.has(did)) return { byCall: true };
    const listing = await this.listing(did);
    return weCall && !takesNoCalls(listing)
      ? { byCall: true }
      : { byCall: false, delivery: listing.offering?.delivery };
  }

  /** Makes a call at the first endpoint that can be reached in the bidder's offering, which is read again after a failure. */
  async call<T>(did: string, action: (bidder: Callee) => Promise<T>): Promise<T> {
    if (!this.#endpoints.has(did)) await this.listing(did);
    const rank = ({ service }: Callee) => Number(service !== this.#answered.get(did));
    const endpoints = (this.#endpoints.get(did) ?? []).toSorted((a, b) => rank(a) - rank(b));
    let failure: unknown;
    for (const endpoint of endpoints) {
      try {
        const result = await action(endpoint);
        if (failure) this.#answered.set(did, endpoint.service);
        return result;
      } catch (error) {
        failure = error;
        if (!hasReason(error, 'Blocked', 'Unreachable')) break;
      }
    }
    this.#endpoints.delete(did);
    throw failure ?? new TenderError('Unreachable', `${did} names no endpoint that this requester can use`);
  }
}
