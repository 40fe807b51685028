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

export const EXPOSED = ['Requester', 'Bidder', 'GuestControlPlane'] as const;
export const exposureOf = (kind: string) => `${MARKET}-${kind.toLowerCase()}`;

/** The ingress that a service is reached through, unless it has an address of its own. */
function ingressOf({ membership, place }: Seat, service: ServiceName): string | undefined {
  return place.address || place.urls?.[service] ? undefined : (place.ingress ?? membership.ingressUrl);
}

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
    await this.#expose('Requester', workspace, ingressOf(seat, 'requester'));
    await own.wire(components.requester, { namespace: workspace, name: MARKET }, wiring);
  }

  async sell(settings: MarketSettings): Promise<void> {
    const { components, own, home } = this.#parts;
    const { membership, place } = this.#seat;
    const key = { namespace, name: MARKET };
    await Promise.all([
      this.#expose('GuestControlPlane', namespace, ingressOf(this.#seat, 'guestControlPlane')),
      this.#expose('Bidder', namespace, ingressOf(this.#seat, 'bidder')),
    ]);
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

  /** Resolves once it has an address, or has said why not. */
  async #expose(kind: (typeof EXPOSED)[number], workspace: string, url: string | undefined): Promise<void> {
    if (!url) return;
    const { components, own } = this.#parts;
    const metadata = { namespace: workspace, name: exposureOf(kind) };
    await own.wire(components.exposure, metadata, {
      ...this.#peers(),
      componentRef: { kind, name: MARKET },
      ingressRef: { url: new URL(url).origin },
      accountRef: { path: this.#seat.membership.accountPath },
    });
    await components.exposure.until(
      { metadata },
      ({ address, conditions }) =>
        address !== undefined || !/^(Starting|Connecting)$/.test(conditions?.[0]?.reason ?? 'Starting'),
    );
  }

  #peers() {
    const { membership, place } = this.#seat;
    const { plcUrl, pdsUrl, caBundle } = membership;
    // Peers are at other ports of the ingress.
    const ingress = place.ingress ? [new URL(place.ingress).hostname] : [];
    const allowedHosts = [...new Set([...membership.allowedHosts, ...ingress, ...(place.allowHost ?? [])])];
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
