import { irohFor } from '../kinds/iroh.ts';
import { DEFAULT_WORKSPACE as namespace } from '../kinds/names.ts';
import type { MarketSettings, ServiceName } from '../kinds/settings.ts';
import { readCredential } from '../vault/certificates.ts';
import { linkAccount } from './account-links.ts';
import { spareCapacity } from './host-capacity.ts';
import type { Seat } from './market-file.ts';
import type { MarketParts } from './own-components.ts';
import { type Certificate, isLoopback, serveAt } from './place.ts';
import { QUICKEST_FIRST, saleSpec } from './sale-spec.ts';

/** The name of a home's Requester, Bidder and GuestControlPlane in an outside market. */
export const MARKET = 'market';

/** Whether peers have a way to call this service. In a market on this very host, loopback is one. */
export function isReachable({ membership, place }: Seat, service: ServiceName): boolean {
  const way = place.address ?? place.urls?.[service] ?? place.ingress ?? membership.ingressUrl;
  return way !== undefined || isLoopback(new URL(membership.pdsUrl).hostname);
}

/** The parties of one home in a market outside it. They all act as its one account. */
export class OutsideMarket {
  readonly #parts: MarketParts;
  readonly #seat: Seat;
  readonly #certificate: Certificate | undefined;

  constructor(parts: MarketParts, seat: Seat, certificate?: Certificate) {
    this.#parts = parts;
    this.#seat = seat;
    this.#certificate = certificate;
  }

  async rentIn(workspace: string): Promise<void> {
    const { vault, components, own } = this.#parts;
    const { membership, place } = this.#seat;
    const isFirst = workspace === namespace;
    if (!isFirst) await linkAccount(vault, workspace, membership.accountPath, namespace);
    if (!isFirst && this.#certificate) {
      const { path } = this.#certificate;
      for (const [key, value] of Object.entries(await readCredential(vault.workspace(namespace), path)))
        await vault.workspace(workspace).put({ path, key }, value);
    }
    // A port or a URL can serve only one Requester.
    const seat = isFirst ? this.#seat : { membership, place: { ...place, ports: {}, urls: {} } };
    const wiring = {
      ...this.#party(seat, 'requester'),
      ...serveAt(seat.place, 'requester', this.#certificate),
    };
    await own.wire(components.requester, { namespace: workspace, name: MARKET }, wiring);
  }

  async sell(settings: MarketSettings): Promise<void> {
    const { components, own, home } = this.#parts;
    const { membership, place } = this.#seat;
    const key = { namespace, name: MARKET };
    await own.wire(components.guestControlPlane, key, {
      ...this.#peers(),
      ...serveAt(place, 'guestControlPlane', this.#certificate),
    });
    const wiring = {
      ...this.#party(this.#seat, 'bidder'),
      ...serveAt(place, 'bidder', this.#certificate),
      operator: membership.did,
      guestControlPlaneRef: { name: MARKET },
    };
    const defaults = { capacity: spareCapacity(home.dir), backends: QUICKEST_FIRST, sandboxes: 'Operator' };
    await own.wire(components.bidder, key, wiring, { defaults, changes: saleSpec(settings) });
  }

  #peers() {
    const { plcUrl, pdsUrl, allowedHosts, caBundle } = this.#seat.membership;
    return { plcRef: { url: plcUrl }, pdsRef: { url: pdsUrl }, allowedHosts, caBundle };
  }

  #party(seat: Seat, service: ServiceName) {
    const { membership, place } = seat;
    const jetstream = place.jetstream ?? membership.jetstreamUrl;
    const hasStreams = jetstream !== undefined || membership.relayUrls.length > 0;
    const usual = !hasStreams ? 'xrpc' : isReachable(seat, service) ? 'both' : 'streams';
    return {
      ...this.#peers(),
      accountRef: { path: membership.accountPath },
      relayRefs: membership.relayUrls.map((url) => ({ url })),
      delivery: place.delivery ?? usual,
      iroh: irohFor(place.iroh),
      streams: jetstream ? [{ protocol: 'jetstream', serverRef: { url: jetstream } }] : undefined,
    };
  }
}
