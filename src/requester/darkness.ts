import { XrpcError } from '../atproto/xrpc.ts';
import type { Controller } from '../control/controller.ts';
import { delay, SECOND, timestamp } from '../host/clock.ts';
import { eachAtOnce } from '../host/each.ts';
import { hasReason, messageOf } from '../host/errors.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import { isFinished } from '../kinds/contract-phase.ts';
import { usesCalls } from '../kinds/delivery.ts';
import { Pds } from '../kinds/network.ts';
import { Bidder, USUAL_DARK_SECONDS } from '../kinds/parties.ts';
import { isFresh, type Listing } from '../market/offering.ts';
import { probe } from '../market/skew.ts';
import type { Callee } from '../market/submit.ts';
import { keyBindingUri } from '../market/uris.ts';
import type { Bidders } from './bidders.ts';
import type { RequesterOptions } from './context.ts';

/** A bidder is dark once this many intervals between looks have passed in silence, and given up after twice as many. */
const LOOKS = 5;
const PROBE_TIMEOUT = 5 * SECOND;
/** What looks at dead hosts may add to an interval. A longer gap is our own sleep, or a jump of our clock. */
const LOOK_TIME = 120 * SECOND;
const AT_ONCE = 32;

export type Dark = NonNullable<ComputeContract['status']['dark']>;

/** What one look found. A `gone` bidder's repo is away too, as everything is when we are cut off ourselves. */
type Sign = 'alive' | 'silent' | 'gone' | 'unknown';

interface Watch {
  /** As it was last read. */
  listing?: Listing;
  lookedAt?: number;
  aliveAt?: number;
  /** Since when every look has found silence, and since when with proof that the fault is not ours. */
  silentSince?: number;
  provenSince?: number;
}

/**
 * Notices the bidders that have gone dark, with one look at each, whatever the number of its contracts.
 * Only silence that this process has watched without a break counts, so no date of a peer's or of an earlier run does.
 */
export class Darkness {
  readonly #options: RequesterOptions;
  readonly #bidders: Bidders;
  readonly #controller: Controller<ComputeContract>;
  readonly #contractsOf: (did: string) => ComputeContract[];
  readonly #dealt: (isSo: true) => ComputeContract[];
  readonly #darkAfter: number;
  #watches = new Map<string, Watch>();

  /** `controller` must not have started yet. */
  constructor(options: RequesterOptions, bidders: Bidders, controller: Controller<ComputeContract>) {
    this.#options = options;
    this.#bidders = bidders;
    this.#controller = controller;
    this.#contractsOf = controller.cache.index(bidderOf);
    this.#dealt = controller.cache.index((contract) => (bidderOf(contract) ? true : undefined));
    this.#darkAfter = (options.object.spec.darkAfterSeconds ?? USUAL_DARK_SECONDS) * SECOND;
  }

  /** What the contract's `status.dark` should be. While nothing is known, what is stored stands. */
  of(contract: ComputeContract): Dark | undefined {
    const { dark, contract: progress } = contract.status;
    const did = bidderOf(contract);
    if (!did) return undefined;
    const watch = this.#watches.get(did);
    const now = this.#options.runtime.clock.now();
    if (!watch || !this.#isRecent(watch, now)) return dark;
    const { listing, lookedAt = now, aliveAt, silentSince = lookedAt, provenSince = lookedAt } = watch;
    const isBack = aliveAt === lookedAt || (aliveAt ?? 0) > Date.parse(dark?.since ?? '');
    const stored = isBack ? undefined : dark;
    const { accepted = '', receipt = accepted, network = receipt } = progress?.timestamps ?? {};
    // The silence may be older than this contract, which then shows that the bidder was there since.
    const heardAt = Date.parse(network) || lookedAt;
    if (lookedAt - Math.max(silentSince, heardAt) < this.#darkAfter) return stored;
    const beatAt = Math.min(Date.parse(listing?.heartbeat?.createdAt ?? '') || 0, silentSince);
    const since = stored?.since ?? timestamp(Math.max(aliveAt ?? beatAt, heardAt));
    const isLost = lookedAt - Math.max(provenSince, heardAt) >= 2 * this.#darkAfter;
    return { since, givenUpAt: stored?.givenUpAt ?? (isLost ? timestamp(now) : undefined) };
  }

  async run(signal: AbortSignal): Promise<void> {
    const { clock, log } = this.#options.runtime;
    // A bidder that an earlier run found dark may be back.
    const isUrgent = this.#dealt(true).some(({ status }) => status.dark);
    for (let wait = isUrgent ? 0 : this.#darkAfter / LOOKS; ; wait = this.#darkAfter / LOOKS) {
      await delay(clock, wait, signal);
      if (signal.aborted) return;
      await this.#lookAtAll().catch((error: unknown) => {
        this.#watches.clear();
        log.debug({ error: messageOf(error) }, 'bidders not looked at');
      });
    }
  }

  async #lookAtAll(): Promise<void> {
    const { runtime, secrets } = this.#options;
    const dids = new Set(this.#dealt(true).flatMap((contract) => bidderOf(contract) ?? []));
    this.#watches = new Map([...dids].map((did) => [did, this.#watches.get(did) ?? {}]));
    const signs = new Map<string, Sign>();
    await eachAtOnce([...this.#watches], AT_ONCE, async ([did, watch]) => {
      signs.set(did, await this.#look(did, watch));
    });
    const isAnySilent = [...signs.values()].some((sign) => sign === 'silent' || sign === 'gone');
    const isProvenFor = isAnySilent ? await this.#proof(signs) : () => false;

    const now = runtime.clock.now();
    for (const [did, watch] of this.#watches) {
      const sign = signs.get(did);
      // Our own bidder and PDS stop with our vault.
      const isSilent = !secrets.health.outage && (sign === 'silent' || (sign === 'gone' && isProvenFor(did)));
      const { silentSince = now, provenSince = now } = this.#isRecent(watch, now) ? watch : {};
      watch.silentSince = isSilent ? silentSince : undefined;
      watch.provenSince = isSilent && isProvenFor(did) ? provenSince : undefined;
      watch.lookedAt = now;
      if (sign === 'alive') watch.aliveAt = now;
      for (const contract of this.#contractsOf(did)) {
        const [stored, seen] = [contract.status.dark, this.of(contract)];
        if (stored?.since !== seen?.since || stored?.givenUpAt !== seen?.givenUpAt)
          this.#controller.wake(contract.metadata);
      }
    }
  }

  #isRecent({ lookedAt = -Infinity }: Watch, now: number): boolean {
    return now >= lookedAt && now - lookedAt <= this.#darkAfter / LOOKS + LOOK_TIME;
  }

  async #look(did: string, watch: Watch): Promise<Sign> {
    const { runtime, object } = this.#options;
    const before = watch.listing;
    let failure: unknown;
    const listing = await this.#bidders.listing(did).catch((error: unknown) => void (failure = error));
    const { heartbeat } = listing ?? {};
    watch.listing = listing ?? before;
    // A change shows life whatever the bidder's clock says.
    if (before && heartbeat && heartbeat.createdAt !== before.heartbeat?.createdAt) return 'alive';

    const endpoints = usesCalls(object.spec) ? this.#endpointsOf(did, watch) : [];
    const answers = await Promise.all(endpoints.map((endpoint) => this.#answers(endpoint)));
    if (answers.includes(true)) return 'alive';
    const isUnreachable = answers.includes(false);
    if (!listing) return isAway(failure) && (isUnreachable || before?.heartbeat) ? 'gone' : 'unknown';
    if (isUnreachable) return 'silent';
    return heartbeat && !isFresh(heartbeat, runtime.clock.now()) ? 'silent' : 'unknown';
  }

  /** If its offering has not been read since our start, its guests' tunnel tells where it is. */
  #endpointsOf(did: string, { listing }: Watch): Callee[] {
    if (listing) return this.#bidders.endpointsIn(did, listing);
    const address = this.#contractsOf(did)
      .flatMap(({ status }) => status.contract?.networks ?? [])
      .map((network) => network.address)
      .find((each) => URL.canParse(each));
    return address ? [{ did, service: new URL(address).origin.replace(/^ws/, 'http') }] : [];
  }

  /** Undefined if we may not ask. */
  #answers({ service, http }: Callee): Promise<boolean | undefined> {
    const { party } = this.#options;
    return probe(http ?? party.http, party.clock, service, PROBE_TIMEOUT).then(
      () => true,
      (error: unknown) => (hasReason(error, 'Blocked') ? undefined : false),
    );
  }

  /** For which bidders the fault is surely not ours: all, if another host answers, and else those that this host runs. */
  async #proof(signs: Map<string, Sign>): Promise<(did: string) => boolean> {
    const { party, runtime } = this.#options;
    const [sellers, servers] = await Promise.all([runtime.store.list(Bidder), runtime.store.list(Pds)]);
    const own = new Set(sellers.items.map(({ status }) => status.did));
    const isReadable = await party.repos.get(keyBindingUri(party.did, party.key.did)).then(
      () => true,
      () => false,
    );
    if (!isReadable) return () => false;
    if (servers.items.length === 0) return () => true;
    if ([...signs].some(([did, sign]) => sign === 'alive' && !own.has(did))) return () => true;
    const offers = await this.#bidders.offers().catch(() => []);
    const isOnline = offers.some(({ did, isAlive }) => isAlive && !own.has(did) && !signs.has(did));
    return (did) => isOnline || own.has(did);
  }
}

/** The bidder that may be running a machine for the contract. */
function bidderOf(contract: ComputeContract): string | undefined {
  const { accept, winner } = contract.status.contract ?? {};
  return accept && !isFinished(contract) ? winner?.did : undefined;
}

/** A refusal, such as a rate limit, is an answer. */
function isAway(error: unknown): boolean {
  return error instanceof XrpcError ? error.status >= 502 : hasReason(error, 'Unreachable');
}
