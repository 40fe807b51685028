import { InFlight } from '../atproto/in-flight.ts';
import { parseAtUri } from '../atproto/records.ts';
import { listReposByCollection } from '../atproto/repos.ts';
import { delay, MINUTE, SECOND } from '../host/clock.ts';
import { eachAtOnce } from '../host/each.ts';
import { hasReason } from '../host/errors.ts';
import { Lru } from '../host/lru.ts';
import { DID_PATTERN } from '../kinds/names.ts';
import type { SurveyedBidder } from '../kinds/survey.ts';
import { readerOf } from '../market/association-reader.ts';
import { walk } from '../market/association.ts';
import { NSID } from '../market/nsid.ts';
import { isAlive } from '../market/offering.ts';
import type { Party } from '../market/party.ts';
import { relaysOf } from '../market/relays.ts';
import { vouchedFor } from '../market/vouch.ts';

/** Of each kind: bidders that your trust leads to, and strangers. So neither can crowd out the other. */
export const MAX_BIDDERS = 256;
const MAX_TRUSTED = 64;
const MAX_THEIR_RELAYS = 8;
/** A relay's list is taken as it is up to this length. Of a longer one, this many are kept that are alive. */
const SHORT_LIST = 64;
const MAX_SCREENED = 2000;
const AT_ONCE = 16;
/** A search gives what it has by then, so that a dead server holds up no rental for long. */
const PATIENCE = 5 * SECOND;
const MEMORY = { trusted: MINUTE, relay: 5 * MINUTE };

export interface Lead {
  did: string;
  source: SurveyedBidder['sources'][number];
}

export interface Search {
  what: string;
  leads: Promise<Lead[]>;
}

/** Whether nothing that you have vouched for leads to it. */
export function isStranger({ source }: Lead): boolean {
  return !['configured', 'vouch', 'agent'].includes(source);
}

/** Finds the DIDs that may be bidders. Being found earns no trust: each bid is still judged by the policy. */
export class Discovery {
  readonly #party: Party;
  readonly #relayUrls: string[];
  readonly #memory = new Lru<{ value: unknown; until: number }>(1024);
  readonly #reading = new InFlight<unknown>();

  constructor(party: Party, relayUrls: string[]) {
    this.#party = party;
    this.#relayUrls = relayUrls;
  }

  /** Your vouches and your relays. One search for each, so that a slow relay holds up nobody who is known another way. */
  near(): Search[] {
    const party = this.#party;
    return [
      { what: 'your vouches', leads: vouchedFor(party).then(leadsFrom('vouch')) },
      ...this.#relayUrls.map((url) => ({
        what: `the relay ${url}`,
        leads: this.#onRelay(url).then(leadsFrom('relay')),
      })),
    ];
  }

  /** What the repos of those you trust lead to. What cannot be read is left out, and `warn` is told. */
  async far(warn: (what: string, error: unknown) => void = () => {}): Promise<Lead[]> {
    const leads: Lead[] = [];
    const relays = new Set(this.#relayUrls);
    const attempt = (what: string, work: Promise<Lead[]>) =>
      work.then(
        (found) => void leads.push(...found),
        (error: unknown) => void (hasReason(error, 'UnknownIdentity') || warn(what, error)),
      );
    const follow = async (did: string, isOurs: boolean) => {
      const read = () => this.#readRepo(did);
      // Our own repo is read anew, so that what we have just written there counts.
      const repo = await (did === this.#party.did ? read() : this.#recall(did, MEMORY.trusted, read));
      leads.push(
        ...leadsFrom('agent')(repo.agents),
        ...leadsFrom(isOurs ? 'vouch' : 'referral')(repo.vouched),
      );
      const searches = repo.relays.flatMap((url) => {
        if (relays.has(url) || relays.size >= this.#relayUrls.length + MAX_THEIR_RELAYS) return [];
        relays.add(url);
        const dids = this.#recall(`listed ${url}`, MEMORY.trusted, () => this.#onRelay(url));
        return attempt(`the relay ${url}, which ${did} lists`, dids.then(leadsFrom('listed-relay')));
      });
      await Promise.all(searches);
      return [];
    };
    const search = async () => {
      const { ours, trusted } = await this.#trusted();
      await eachAtOnce(trusted, AT_ONCE, (did) =>
        attempt(`the repo of ${did}`, follow(did, ours.includes(did))),
      );
      return [];
    };
    await this.#patiently(attempt('the repos of those you trust', search()));
    return [...leads];
  }

  /** You, your operators, and those whom any of these vouches for. */
  async #trusted(): Promise<{ ours: string[]; trusted: string[] }> {
    const party = this.#party;
    const reader = readerOf(party, new AbortController().signal);
    const { ancestors } = await walk(reader, party.did, { now: party.clock.now() });
    const ours = [party.did, ...ancestors.map(({ did }) => did)].slice(0, MAX_TRUSTED);
    const vouched = await Promise.all(ours.map((did) => vouchedFor({ ...party, did })));
    return { ours, trusted: [...new Set([...ours, ...vouched.flat()])].slice(0, MAX_TRUSTED) };
  }

  async #readRepo(did: string): Promise<{ agents: string[]; vouched: string[]; relays: string[] }> {
    const party = this.#party;
    const [grants, vouched, relays] = await Promise.all([
      party.repos.list(did, NSID.association),
      did === party.did ? [] : vouchedFor({ ...party, did }),
      relaysOf(party, did),
    ]);
    const agents = grants.map(({ uri }) => parseAtUri(uri).rkey).filter((agent) => DID_PATTERN.test(agent));
    const [liveAgents, liveVouched] = await Promise.all([
      this.#screen(agents.slice(0, MAX_BIDDERS)),
      this.#screen(vouched.slice(0, MAX_BIDDERS)),
    ]);
    return { agents: liveAgents, vouched: liveVouched, relays };
  }

  /** A public relay lists everyone who ever had an offering, so a long list is screened, and that is remembered. */
  async #onRelay(url: string): Promise<string[]> {
    const key = `screened ${url}`;
    const known = this.#known<string[]>(key);
    if (known) return [...known];
    const dids = await listReposByCollection(this.#party.http, url, NSID.offering);
    if (dids.length <= SHORT_LIST) return dids;
    const alive: string[] = [];
    // Remembered while it is still being filled, so that rentals meanwhile start no second screening.
    this.#memory.set(key, { value: alive, until: this.#party.clock.now() + MEMORY.relay });
    const start = Math.floor(Math.random() * dids.length);
    const sample = [...dids.slice(start), ...dids.slice(0, start)].slice(0, MAX_SCREENED);
    await this.#patiently(this.#screen(sample, alive));
    return [...alive];
  }

  /** Adds to `alive` those with a fresh heartbeat. */
  async #screen(dids: string[], alive: string[] = []): Promise<string[]> {
    await eachAtOnce(dids, AT_ONCE, async (did) => {
      if (alive.length >= SHORT_LIST) return;
      if ((await isAlive(this.#party, did).catch(() => false)) && alive.length < SHORT_LIST) alive.push(did);
    });
    return alive;
  }

  async #patiently(work: Promise<unknown>): Promise<void> {
    const done = new AbortController();
    void work.finally(() => done.abort());
    await delay(this.#party.clock, PATIENCE, done.signal);
  }

  #known<T>(key: string): T | undefined {
    const entry = this.#memory.get(key);
    return entry && entry.until > this.#party.clock.now() ? (entry.value as T) : undefined;
  }

  async #recall<T>(key: string, life: number, read: () => Promise<T>): Promise<T> {
    const remember = async () => {
      const value = await read();
      this.#memory.set(key, { value, until: this.#party.clock.now() + life });
      return value;
    };
    return this.#known<T>(key) ?? (this.#reading.share(key, remember) as Promise<T>);
  }
}

function leadsFrom(source: Lead['source']): (dids: string[]) => Lead[] {
  return (dids) => dids.map((did) => ({ did, source }));
}

/** Each DID once, with all the ways in which it was found, and strangers last. */
export function ranked(leads: Lead[]): Map<string, Lead['source'][]> {
  const sources = new Map<string, Lead['source'][]>();
  for (const { did, source } of leads.toSorted((a, b) => Number(isStranger(a)) - Number(isStranger(b))))
    sources.set(did, [...new Set([...(sources.get(did) ?? []), source])]);
  return sources;
}
