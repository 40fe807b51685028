import { delay, SECOND } from '../host/clock.ts';
import { hasReason } from '../host/errors.ts';
import type { Component } from '../kinds/component.ts';
import { DEFAULT_WORKSPACE, isParked, MEMBER_WORKSPACE_PATTERN } from '../kinds/names.ts';
import { Requester } from '../kinds/parties.ts';
import type { MarketSettings } from '../kinds/settings.ts';
import { openGateway } from './gateway-profile.ts';
import { isOwn, isWanted } from './leaving.ts';
import { LOCAL, type LocalMarket } from './local-market.ts';
import { importedCertificate, issuedCertificate, keptCertificate } from './market-certificates.ts';
import { type BoundPlace, type Seat, seatOf, type Standing } from './market-file.ts';
import { MARKET, OutsideMarket } from './outside-market.ts';
import type { MarketParts } from './own-components.ts';
import type { Certificate } from './place.ts';
import { hostNetwork, namesUnder } from './private-network.ts';

/** A market that cannot be reached must not keep a bidder from leaving it. */
const FAREWELL_TIME = 5 * SECOND;

/** Makes a home's components what its standing says. Its caller makes one call at a time. */
export class MarketLayout {
  readonly #parts: MarketParts;
  readonly #local: LocalMarket;

  constructor(parts: MarketParts, local: LocalMarket) {
    this.#parts = parts;
    this.#local = local;
  }

  /** It can be repeated. `onCertificate` hears what is served, even if a later step fails. */
  async follow(
    standing: Standing,
    settings: MarketSettings,
    onCertificate: (served: Certificate) => void,
  ): Promise<void> {
    const { profiles } = standing;
    const seat = seatOf(standing);
    await this.park((object) => !isWanted(object, profiles));
    if (!seat) {
      await this.#local.arrange(settings);
      return profiles.includes('gateway') ? openGateway(this.#parts, LOCAL) : undefined;
    }

    const certificate = await this.certificate(standing);
    if (certificate) onCertificate(certificate);
    if (profiles.includes('network')) await hostNetwork(this.#parts, seat.place, certificate);
    const market = this.#outside(standing, seat, certificate);
    // Before the Requester, so that a contract which is resumed finds its bidder there.
    if (profiles.includes('bidder')) await market.sell(settings);
    const others = (await this.#parts.runtime.store.list(Requester)).items
      .filter((each) => each.metadata.name === MARKET && !isParked(each))
      .map(({ metadata }) => metadata.namespace);
    await Promise.all([...new Set([DEFAULT_WORKSPACE, ...others])].map((each) => market.rentIn(each)));
    if (profiles.includes('gateway')) await openGateway(this.#parts, MARKET, seat.place, certificate);
  }

  /** Gives a workspace with no Requester one. */
  async serve(standing: Standing, workspace: string): Promise<void> {
    const { runtime, components } = this.#parts;
    const seat = seatOf(standing);
    if (workspace === DEFAULT_WORKSPACE && !seat) return this.#local.arrange({});
    const { items } = await runtime.store.list(Requester, { namespace: workspace });
    const existing = items.find(
      (each) => !isParked(each) && (!isOwn(each) || isWanted(each, standing.profiles)),
    );
    if (existing) return void (await components.requester.settled(existing));
    if (MEMBER_WORKSPACE_PATTERN.test(workspace)) return;
    if (!seat) return this.#local.rentIn(workspace);
    return this.#outside(standing, seat, await this.certificate(standing)).rentIn(workspace);
  }

  /** Those that need others go first. */
  async park(isLeaving: (object: Component) => boolean): Promise<void> {
    const { runtime, components, own } = this.#parts;
    const leaving = (await components.list()).filter((each) => isOwn(each) && isLeaving(each));
    const farewells = components.bidder
      .running()
      .filter(({ object }) => leaving.some(({ metadata }) => metadata.uid === object.metadata.uid))
      .map(({ instance }) => instance.drain?.());
    const over = new AbortController();
    void Promise.allSettled(farewells).then(() => over.abort());
    await delay(runtime.clock, FAREWELL_TIME, over.signal);
    for (const object of leaving.toReversed()) {
      // The address that an Exposure remembers is of one ingress, which gives it again if it is asked.
      await (object.kind === 'Exposure'
        ? own.remove(components.of(object), object)
        : own.park(components.of(object), object));
    }
  }

  /** Files that are being replaced, or have gone, are no reason to stop serving. */
  async certificate(standing: Standing): Promise<Certificate | undefined> {
    const isHost = standing.profiles.includes('network');
    return this.certificateAt(seatOf(standing)?.place ?? {}, isHost).catch(async (error: unknown) => {
      if (!hasReason(error, 'Invalid')) throw error;
      this.#parts.runtime.log.warn({ error: error.message }, 'certificate not renewed');
      return keptCertificate(this.#parts.vault.workspace(DEFAULT_WORKSPACE), importPath(isHost));
    });
  }

  /** Throws if the operator's files cannot be used. */
  async certificateAt(place: BoundPlace, isHost: boolean): Promise<Certificate | undefined> {
    const { address, tls, urls, ingressDomain } = place;
    const [secrets, now] = [this.#parts.vault.workspace(DEFAULT_WORKSPACE), this.#parts.runtime.clock.now()];
    if (!address) return undefined;
    const hosts =
      isHost && ingressDomain && !urls?.ingress ? [address, namesUnder(ingressDomain)] : [address];
    if (typeof tls === 'object') return importedCertificate(secrets, importPath(isHost), tls, hosts, now);
    return isHost ? issuedCertificate(secrets, hosts, now) : undefined;
  }

  /** The owner of a network is reached through its ingress, as its members are, so that no more ports are opened. */
  #outside({ profiles }: Standing, { membership, place }: Seat, certificate?: Certificate): OutsideMarket {
    if (!profiles.includes('network'))
      return new OutsideMarket(this.#parts, { membership, place }, certificate);
    return new OutsideMarket(this.#parts, { membership, place: { ...place, address: undefined } });
  }
}

const importPath = (isHost: boolean) => (isHost ? 'network/own-tls' : 'market/own-tls');
