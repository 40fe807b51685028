import type { Runtime } from '../control/runtime.ts';
import { delay, HOUR, SECOND } from '../host/clock.ts';
import { hasReason, messageOf, TenderError } from '../host/errors.ts';
import type { Home } from '../host/home.ts';
import type { Component } from '../kinds/component.ts';
import type { DaemonInfo } from '../kinds/local-api.ts';
import type { Membership } from '../kinds/membership.ts';
import { DEFAULT_WORKSPACE, isParked, type MachineBackend, type Profile } from '../kinds/names.ts';
import { Bidder, Requester } from '../kinds/parties.ts';
import type { MarketSettings } from '../kinds/settings.ts';
import type { Vault } from '../vault/vault.ts';
import type { Components } from './components.ts';
import { forgetOutbox, isOwn, isWanted, refuseUnfinished } from './leaving.ts';
import { LocalMarket } from './local-market.ts';
import { importedCertificate, issuedCertificate, keptCertificate } from './market-certificates.ts';
import {
  type BoundPlace,
  readStanding,
  type Seat,
  seatOf,
  type Standing,
  writeStanding,
} from './market-file.ts';
import {
  asMember,
  checkFlags,
  checkStaysPut,
  isSamePlace,
  isSameSeat,
  profilesAfter,
  unapplied,
} from './moves.ts';
import { MARKET, OutsideMarket } from './outside-market.ts';
import { type MarketParts, OwnComponents } from './own-components.ts';
import type { Certificate } from './place.ts';
import { Ports } from './ports.ts';
import { hostNetwork, networkPlace } from './private-network.ts';
import { QUICKEST_FIRST } from './sale-spec.ts';

/** A market that cannot be reached must not keep a bidder from leaving it. */
const FAREWELL_TIME = 5 * SECOND;

/** Keeps a home in one market at a time, and its components as its profiles want them. */
export class Markets {
  readonly #parts: MarketParts;
  readonly #local: LocalMarket;
  readonly #file: string;
  #standing: Standing;
  /** The variables and the config file, as they were last read. */
  #configured: MarketSettings = {};
  #turn: Promise<unknown> = Promise.resolve();
  #cancelRenewal = () => {};

  constructor(runtime: Runtime, vault: Vault, components: Components, home: Home) {
    const [own, ports] = [new OwnComponents(runtime), new Ports(home.path('components'))];
    this.#parts = { runtime, vault, components, home, own, ports };
    this.#local = new LocalMarket(this.#parts);
    this.#file = home.path('market.json');
    this.#standing = readStanding(this.#file);
  }

  /** There is no membership in the local market. */
  current(): { profiles: Profile[]; membership?: Membership } {
    return { profiles: this.#standing.profiles, membership: seatOf(this.#standing)?.membership };
  }

  /** The market that was joined last, whether or not the home is in it now. */
  joined(): Membership | undefined {
    return this.#standing.joined?.membership;
  }

  summary(): Pick<DaemonInfo, 'profiles' | 'market'> {
    const { profiles, membership } = this.current();
    if (!membership) return { profiles };
    const { caBundle: _, accountPath: __, ...market } = membership;
    return { profiles, market };
  }

  /** Whether other people count on this daemon being there. */
  get servesOthers(): boolean {
    return this.#standing.profiles.some((profile) => profile === 'bidder' || profile === 'network');
  }

  /** Starts every component, and finishes a move that was cut short. Only `tender up` changes the profile or the place. */
  async start(settings: MarketSettings): Promise<void> {
    this.#configured = settings;
    await this.#local.upgrade();
    await this.#parts.components.start();
    await this.#inTurn(() => this.#follow(settings)).catch((error: unknown) => {
      // In an outside market the daemon is what says why a server is down.
      if (!seatOf(this.#standing) && !hasReason(error, 'BidderBusy')) throw error;
      this.#parts.runtime.log.warn({ error: messageOf(error) }, 'market not arranged');
    });
  }

  stop(): void {
    this.#cancelRenewal();
  }

  /** What the first bidder of these profiles sells. */
  async backends(profiles = this.#standing.profiles): Promise<MachineBackend[]> {
    if (profiles.includes('local')) return this.#local.backends();
    const key = { namespace: DEFAULT_WORKSPACE, name: MARKET };
    return (await this.#parts.runtime.store.get(Bidder, key))?.spec.backends ?? QUICKEST_FIRST;
  }

  /** Does what `tender up` asks. A setting that is left out stays as it is. */
  arrange(flags: MarketSettings): Promise<void> {
    return this.#inTurn(async () => {
      const now = this.#standing;
      const { configured = {} } = flags;
      const profiles = profilesAfter(now, flags.profile ?? configured.profile);
      const stays = profiles.join() === now.profiles.join();
      const settings = { ...(stays ? unapplied(configured, this.#configured) : configured), ...flags };
      checkFlags(profiles, flags);
      this.#configured = flags.configured ?? this.#configured;
      if (profiles.includes('network')) return this.#host(profiles, settings);
      const next = profiles.includes('local') ? { ...now, profiles } : asMember(now, profiles, settings);
      return this.#move(next, settings);
    });
  }

  /** Moves into the market of an account whose credentials are in the vault. Default profile: as before, or `requester`. */
  enter(membership: Membership, flags: MarketSettings = {}): Promise<void> {
    return this.#inTurn(async () => {
      const now = this.#standing;
      this.#refuseToStrandMembers();
      const settings = { ...(flags.configured ?? this.#configured), ...flags };
      const sells = [...now.profiles, ...(settings.profile ?? [])].includes('bidder');
      const profiles = flags.profile ?? [sells ? 'bidder' : 'requester'];
      if (profiles.includes('local') || profiles.includes('network'))
        throw new TenderError('Invalid', "a market's members have the profiles requester and bidder");
      checkFlags(profiles, flags);
      return this.#move(asMember(now, profiles, settings, membership), settings);
    });
  }

  /** Throws what `enter` would throw for another market, so that no code or login is spent in vain. */
  async expectFree(): Promise<void> {
    this.#refuseToStrandMembers();
    await refuseUnfinished(this.#parts.runtime, { rentals: true });
  }

  /** Gives a workspace with no Requester one that rents as the same person. Resolves once that has started, or failed to. */
  serve(workspace: string): Promise<void> {
    return this.#inTurn(async () => {
      const { runtime, components } = this.#parts;
      const seat = seatOf(this.#standing);
      if (workspace === DEFAULT_WORKSPACE && !seat) return this.#local.arrange({});
      const { items } = await runtime.store.list(Requester, { namespace: workspace });
      const existing = items.find(
        (each) => !isParked(each) && (!isOwn(each) || isWanted(each, this.#standing.profiles)),
      );
      if (existing) return void (await components.requester.settled(existing));
      if (!seat) return this.#local.rentIn(workspace);
      return this.#outside(seat, await this.#certificate()).rentIn(workspace);
    });
  }

  /** The servers come up before the move, so that one which cannot work leaves the home where it was. */
  async #host(profiles: Profile[], settings: MarketSettings): Promise<void> {
    const now = this.#standing;
    const place = networkPlace(now.hosted?.place ?? {}, settings);
    if (!settings.move) checkStaysPut(now, place);
    if (!now.profiles.includes('network') || !now.hosted || !isSamePlace(now.hosted.place, place))
      await refuseUnfinished(this.#parts.runtime, { rentals: true });
    await this.#orUndo(async () => {
      const membership = await hostNetwork(this.#parts, place, await this.#certificateAt(place, true));
      await this.#move({ ...now, profiles, hosted: { membership, place } }, settings);
    });
  }

  async #move(next: Standing, settings: MarketSettings): Promise<void> {
    const { runtime } = this.#parts;
    const now = this.#standing;
    const place = seatOf(next)?.place;
    if (place) await this.#certificateAt(place, next.profiles.includes('network'));
    const rentals = !isSameSeat(now, next);
    if (rentals || (now.profiles.includes('bidder') && !next.profiles.includes('bidder'))) {
      await refuseUnfinished(runtime, { rentals });
      await this.#orUndo(async () => {
        await this.#park(
          ({ kind }) =>
            kind === 'Bidder' ||
            (rentals && (kind === 'Requester' || kind === 'GuestControlPlane' || kind === 'Exposure')),
        );
        // A rental may have begun before they stopped.
        await refuseUnfinished(runtime, { rentals });
      });
    }
    if (rentals) await forgetOutbox(runtime);
    if (JSON.stringify(next) !== JSON.stringify(now)) writeStanding(this.#file, next);
    this.#standing = next;
    await this.#follow(settings);
  }

  async #orUndo(work: () => Promise<void>): Promise<void> {
    try {
      await work();
    } catch (error) {
      await this.#follow({}).catch(() => {});
      throw error;
    }
  }

  /** Makes the components what the standing says. It can be repeated. */
  async #follow(settings: MarketSettings): Promise<void> {
    const { runtime } = this.#parts;
    const { profiles } = this.#standing;
    const seat = seatOf(this.#standing);
    this.#cancelRenewal();
    await this.#park((object) => !isWanted(object, profiles));
    if (!seat) return this.#local.arrange(settings);

    const certificate = await this.#certificate();
    if (certificate) this.#renewLater(certificate);
    if (profiles.includes('network')) await hostNetwork(this.#parts, seat.place, certificate);
    const market = this.#outside(seat, certificate);
    // Before the Requester, so that a contract which is resumed finds its bidder there.
    if (profiles.includes('bidder')) await market.sell(settings);
    const others = (await runtime.store.list(Requester)).items
      .filter((each) => each.metadata.name === MARKET && !isParked(each))
      .map(({ metadata }) => metadata.namespace);
    await Promise.all([...new Set([DEFAULT_WORKSPACE, ...others])].map((each) => market.rentIn(each)));
  }

  /** The owner of a network is reached through its ingress, as its members are, so that no more ports are opened. */
  #outside({ membership, place }: Seat, certificate?: Certificate): OutsideMarket {
    if (!this.#standing.profiles.includes('network'))
      return new OutsideMarket(this.#parts, { membership, place }, certificate);
    return new OutsideMarket(this.#parts, { membership, place: { ...place, address: undefined } });
  }

  #renewLater(served: Certificate): void {
    const { clock, log } = this.#parts.runtime;
    const renew = async () => {
      this.#renewLater(served);
      if ((await this.#certificate())?.issuedAt !== served.issuedAt) await this.#follow({});
    };
    this.#cancelRenewal();
    this.#cancelRenewal = clock.after(HOUR, () => {
      this.#inTurn(renew).catch((error: unknown) =>
        log.warn({ error: messageOf(error) }, 'certificate not renewed'),
      );
    });
  }

  /** Files that are being replaced, or have gone, are no reason to stop serving. */
  async #certificate(): Promise<Certificate | undefined> {
    const place = seatOf(this.#standing)?.place ?? {};
    const isHost = this.#standing.profiles.includes('network');
    return this.#certificateAt(place, isHost).catch(async (error: unknown) => {
      if (!hasReason(error, 'Invalid')) throw error;
      this.#parts.runtime.log.warn({ error: error.message }, 'certificate not renewed');
      return keptCertificate(this.#parts.vault.workspace(DEFAULT_WORKSPACE), importPath(isHost));
    });
  }

  async #certificateAt({ address, tls }: BoundPlace, isHost: boolean): Promise<Certificate | undefined> {
    const [secrets, now] = [this.#parts.vault.workspace(DEFAULT_WORKSPACE), this.#parts.runtime.clock.now()];
    if (!address) return undefined;
    if (typeof tls === 'object') return importedCertificate(secrets, importPath(isHost), tls, address, now);
    return isHost ? issuedCertificate(secrets, address, now) : undefined;
  }

  /** Those that need others go first. */
  async #park(isLeaving: (object: Component) => boolean): Promise<void> {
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

  #refuseToStrandMembers(): void {
    if (!this.#standing.profiles.includes('network')) return;
    throw new TenderError('Conflict', 'this home runs a market, which its members would lose', {
      next: 'Use another home, by setting TENDER_HOME. Or stop that market first: tender up --profile local',
    });
  }

  #inTurn(work: () => Promise<void>): Promise<void> {
    const turn = this.#turn.then(work);
    this.#turn = turn.catch(() => {});
    return turn;
  }
}

const importPath = (isHost: boolean) => (isHost ? 'network/own-tls' : 'market/own-tls');
