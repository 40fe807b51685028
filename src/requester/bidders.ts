import { parseAtUri } from '../atproto/records.ts';
import { listReposByCollection } from '../atproto/repos.ts';
import { TenderError } from '../host/errors.ts';
import { DID_PATTERN } from '../kinds/names.ts';
import { NSID } from '../market/nsid.ts';
import { endpointOf, type Listing, readListing } from '../market/offering.ts';
import type { Callee } from '../market/submit.ts';
import type { RequesterOptions } from './context.ts';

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
    const vouched = party.repos
      .list(party.did, NSID.vouch)
      .then((vouches) =>
        vouches
          .flatMap(({ uri, value }) => (value.kind === 'denounce' ? [] : parseAtUri(uri).rkey))
          .filter((did) => DID_PATTERN.test(did)),
      );
    return [vouched, ...relayUrls.map((relay) => listReposByCollection(party.http, relay, NSID.offering))];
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
