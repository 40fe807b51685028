import type { Runtime } from '../control/runtime.ts';
import { HOUR } from '../host/clock.ts';
import { afterOutage, hasReason, messageOf, TenderError } from '../host/errors.ts';
import type { Home } from '../host/home.ts';
import { Turns } from '../host/turns.ts';
import type { DaemonInfo } from '../kinds/local-api.ts';
import type { Membership } from '../kinds/membership.ts';
import { DEFAULT_WORKSPACE, type MachineBackend, type Profile, profilesMeant } from '../kinds/names.ts';
import { Bidder } from '../kinds/parties.ts';
import type { MarketSettings } from '../kinds/settings.ts';
import type { Vault } from '../vault/vault.ts';
import type { Components } from './components.ts';
import { checkGatewayPlace } from './gateway-profile.ts';
import { forgetOutbox, refuseUnfinished } from './leaving.ts';
import { LocalMarket } from './local-market.ts';
import { seatOf, type Standing, type StandingRecord } from './market-file.ts';
import { MarketLayout } from './market-layout.ts';
import {
  asMember,
  checkFlags,
  checkStaysPut,
  isSamePlace,
  isSameSeat,
  profilesAfter,
  unapplied,
} from './moves.ts';
import { MARKET } from './outside-market.ts';
import { type MarketParts, OwnComponents } from './own-components.ts';
import type { Certificate } from './place.ts';
import { Ports } from './ports.ts';
import { hostNetwork, networkPlace } from './private-network.ts';
import { QUICKEST_FIRST } from './sale-spec.ts';

/** Keeps a home in one market at a time: decides each move, refuses those that would strand something, and stores the outcome. */
export class Markets {
  readonly #parts: MarketParts;
  readonly #local: LocalMarket;
  readonly #layout: MarketLayout;
  readonly #record: StandingRecord;
  readonly #turns = new Turns();
  /** The variables and the config file, as they were last read. */
  #configured: MarketSettings = {};
  #cancelRenewal = () => {};
  #stopped = false;

  constructor(runtime: Runtime, vault: Vault, components: Components, home: Home, record: StandingRecord) {
    const [own, ports] = [new OwnComponents(runtime), new Ports(home.path('components'))];
    this.#parts = { runtime, vault, components, home, own, ports };
    this.#local = new LocalMarket(this.#parts);
    this.#layout = new MarketLayout(this.#parts, this.#local);
    this.#record = record;
  }

  get #standing(): Standing {
    return this.#record.current;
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
    return this.#standing.profiles.some((profile) => profile !== 'local' && profile !== 'requester');
  }

  /** Starts every component, and finishes a move that was cut short. Only `tender up` changes the profile or the place. */
  async start(settings: MarketSettings): Promise<void> {
    this.#configured = settings;
    await this.#local.upgrade();
    await this.#parts.components.start();
    await this.#takeUp(settings);
  }

  /** What an outage of the vault leaves undone is done once it is over, and before any call that comes later. */
  async #takeUp(settings: MarketSettings, { again = false } = {}): Promise<void> {
    const { runtime, vault, components } = this.#parts;
    const warn = (error: unknown) => runtime.log.warn({ error: messageOf(error) }, 'market not arranged');
    let undone = settings;
    await this.#inTurn(async () => {
      if (again) await components.settled();
      if (this.#record.elsewhere || this.#stopped) return;
      await this.#follow(settings);
      undone = {};
    }).catch((error: unknown) => {
      // In an outside market the daemon is what says why a server is down.
      if (!seatOf(this.#standing) && !hasReason(error, 'BidderBusy') && !vault.health.outage) throw error;
      warn(error);
    });
    afterOutage(vault.health.outage, () => void this.#takeUp(undone, { again: true }).catch(warn));
  }

  stop(): void {
    this.#stopped = true;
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
      const { configured = {}, ...given } = flags;
      if (this.#record.elsewhere && Object.values(given).every((value) => value === undefined)) return;
      this.#expectHost();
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
      this.#expectHost();
      this.#refuseToStrandMembers();
      const settings = { ...(flags.configured ?? this.#configured), ...flags };
      const sells = [...now.profiles, ...(settings.profile ?? [])].includes('bidder');
      const usual: Profile[] = [
        sells ? 'bidder' : 'requester',
        ...now.profiles.filter((each) => each === 'gateway'),
      ];
      const profiles = profilesMeant(flags.profile ?? usual, usual);
      if (profiles.includes('local') || profiles.includes('network'))
        throw new TenderError('Invalid', "a market's members have the profiles requester and bidder");
      checkFlags(profiles, flags);
      return this.#move(asMember(now, profiles, settings, membership), settings);
    });
  }

  /** Throws what `enter` would throw for another market, so that no code or login is spent in vain. */
  async expectFree(): Promise<void> {
    this.#expectHost();
    this.#refuseToStrandMembers();
    await refuseUnfinished(this.#parts.runtime, { rentals: true });
  }

  /**
   * Gives a workspace with no Requester one that rents as the same person. Resolves once that has started, or failed to.
   * While the vault is away none can start, and this throws the outage.
   */
  async serve(workspace: string): Promise<void> {
    const { health } = this.#parts.vault;
    const isHosts = this.#record.elsewhere && workspace === DEFAULT_WORKSPACE;
    await this.#inTurn(async () => {
      if (!health.outage && !isHosts) await this.#layout.serve(this.#standing, workspace);
    }).catch((error: unknown) => Promise.reject(health.outage ?? error));
    if (health.outage) throw health.outage;
  }

  /** The servers come up before the move, so that one which cannot work leaves the home where it was. */
  async #host(profiles: Profile[], settings: MarketSettings): Promise<void> {
    const now = this.#standing;
    const place = networkPlace(now.hosted?.place ?? {}, settings);
    if (!settings.move) checkStaysPut(now, place);
    if (!now.profiles.includes('network') || !now.hosted || !isSamePlace(now.hosted.place, place))
      await refuseUnfinished(this.#parts.runtime, { rentals: true });
    await this.#orUndo(async () => {
      const certificate = await this.#layout.certificateAt(place, true);
      const membership = await hostNetwork(this.#parts, place, certificate, { trial: true });
      await this.#move({ ...now, profiles, hosted: { membership, place } }, settings);
    });
  }

  async #move(next: Standing, settings: MarketSettings): Promise<void> {
    const { runtime } = this.#parts;
    const now = this.#standing;
    const place = seatOf(next)?.place;
    if (place && next.profiles.includes('gateway'))
      checkGatewayPlace(place, next.profiles.includes('network'));
    if (place) await this.#layout.certificateAt(place, next.profiles.includes('network'));
    const rentals = !isSameSeat(now, next);
    if (rentals || (now.profiles.includes('bidder') && !next.profiles.includes('bidder'))) {
      await refuseUnfinished(runtime, { rentals });
      await this.#orUndo(async () => {
        await this.#layout.park(
          ({ kind }) =>
            kind === 'Bidder' ||
            (rentals && (kind === 'Requester' || kind === 'GuestControlPlane' || kind === 'Exposure')),
        );
        // A rental may have begun before they stopped.
        await refuseUnfinished(runtime, { rentals });
      });
    }
    if (rentals) await forgetOutbox(runtime);
    if (JSON.stringify(next) !== JSON.stringify(now)) await this.#record.write(next);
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

  async #follow(settings: MarketSettings): Promise<void> {
    this.#cancelRenewal();
    await this.#layout.follow(this.#standing, settings, (served) => this.#renewLater(served));
  }

  #renewLater(served: Certificate): void {
    const { clock, log } = this.#parts.runtime;
    const renew = async () => {
      this.#renewLater(served);
      if ((await this.#layout.certificate(this.#standing))?.issuedAt !== served.issuedAt)
        await this.#follow({});
    };
    this.#cancelRenewal();
    this.#cancelRenewal = clock.after(HOUR, () => {
      this.#inTurn(renew).catch((error: unknown) =>
        log.warn({ error: messageOf(error) }, 'certificate not renewed'),
      );
    });
  }

  #expectHost(): void {
    const { elsewhere } = this.#record;
    if (!elsewhere) return;
    throw new TenderError('Conflict', `this market's servers and bidders are on the replica ${elsewhere}`, {
      next: 'Change the market there.',
    });
  }

  #refuseToStrandMembers(): void {
    if (!this.#standing.profiles.includes('network')) return;
    throw new TenderError('Conflict', 'this home runs a market, which its members would lose', {
      next: 'Use another home, by setting TENDER_HOME. Or stop that market first: tender up --profile local',
    });
  }

  #inTurn(work: () => Promise<void>): Promise<void> {
    return this.#turns.take('move', work);
  }
}
