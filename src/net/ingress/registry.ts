import { type Clock, HOUR } from '../../host/clock.ts';
import { codeOf, messageOf, TenderError } from '../../host/errors.ts';
import { shortHash } from '../../host/hash.ts';
import type { Log } from '../../host/log.ts';
import type { Listener, Site } from '../listen.ts';
import { type Entry, readBook, writeBook } from './book.ts';
import { forwardingSite } from './forward.ts';
import type { Line } from './line.ts';

/** A host takes three, and one for each further workspace. */
export const MAX_PER_DID = 32;
/** After this long away, a party's address may go to another, if there is no room otherwise. */
export const KEPT_FOR = 30 * 24 * HOUR;

export interface RegistryOptions {
  /** Where the addresses are kept. */
  file: string;
  clock: Clock;
  log: Log;
  maxRegistrations: number;
  /** With this, addresses are names under it. Otherwise they are ports. */
  domain?: string;
  ports?: { from: number; to: number };
  /** 0 is any free port. */
  listen(port: number): Promise<Listener>;
}

interface Registration extends Entry {
  label: string;
  site: Required<Site>;
  listener?: Listener;
  line?: Line;
}

/** Each registration's lasting address, and the line that serves it at present. */
export class Registry {
  readonly #options: RegistryOptions;
  readonly #byLabel = new Map<string, Registration>();
  /** Changes take turns, so that two cannot both have the last place. */
  #turn: Promise<unknown> = Promise.resolve();
  #cancelSave = () => {};

  constructor(options: RegistryOptions) {
    this.#options = options;
    const { from, to } = options.ports ?? { from: 0, to: Infinity };
    // A port that has been taken out of the range is one that the firewall no longer lets through.
    for (const { port, ...entry } of readBook(options.file))
      this.#add({ ...entry, port: port && port >= from && port <= to ? port : undefined });
  }

  /** Listens on the kept ports, so that callers hear that a party is away. */
  async open(): Promise<void> {
    for (const registration of this.#byLabel.values()) {
      if (!registration.port) continue;
      await this.#addressOf(registration).catch((error: unknown) =>
        this.#options.log.warn({ did: registration.did, error: messageOf(error) }, 'kept port not bound'),
      );
    }
    this.#saveDaily();
  }

  /** The site for a request's `Host`, if that is a registration's. */
  siteAt(host: string): Required<Site> | undefined {
    return this.#options.domain ? this.#byLabel.get(host.toLowerCase().split('.')[0] ?? '')?.site : undefined;
  }

  /** Makes `line` the way to this slot of `did`, in place of any earlier one, and tells the party its address. */
  register(did: string, slot: string, line: Line): Promise<void> {
    const done = this.#turn.then(() => this.#register(did, slot, line));
    this.#turn = done.catch(() => {});
    return done;
  }

  /** Ends the lines of `did`. Its addresses count as long unused, and so go to others when there is no other room. */
  expel(did: string, why: TenderError): void {
    for (const registration of this.#byLabel.values()) {
      if (registration.did !== did) continue;
      const { line } = registration;
      Object.assign(registration, { line: undefined, seenAt: 0 });
      line?.refuse(why);
    }
    this.#saveTimes();
  }

  /** Call it once the lines are cut. */
  async close(): Promise<void> {
    this.#cancelSave();
    await this.#turn;
    await Promise.all([...this.#byLabel.values()].map(({ listener }) => listener?.close()));
    this.#saveTimes();
  }

  async #register(did: string, slot: string, line: Line): Promise<void> {
    const { clock } = this.#options;
    const { ended } = line.link;
    ended.throwIfAborted();
    const known = this.#byLabel.get(labelOf(did, slot));
    if (!known) await this.#makeRoom(did);
    const registration = known ?? this.#add({ did, slot, seenAt: clock.now() });
    const { port } = registration;
    let address: string;
    try {
      address = await this.#addressOf(registration);
      if (!known || registration.port !== port) this.#save();
    } catch (error) {
      if (!known) await this.#remove(registration);
      throw error;
    }
    ended.throwIfAborted();
    line.accept(address);
    registration.line?.refuse(
      new TenderError('Replaced', 'another connection has registered in its place', {
        next: 'If a copy of this home runs elsewhere, stop one of the two.',
      }),
    );
    registration.line = line;
    ended.addEventListener('abort', () => {
      if (registration.line === line) Object.assign(registration, { line: undefined, seenAt: clock.now() });
    });
  }

  #add(entry: Entry): Registration {
    const site = forwardingSite(this.#options.clock, async () => {
      if (registration.line) return registration.line.connect();
      throw new TenderError('PartyAway', 'the party is not connected to its ingress');
    });
    const registration: Registration = { ...entry, label: labelOf(entry.did, entry.slot), site };
    this.#byLabel.set(registration.label, registration);
    return registration;
  }

  async #remove({ label, listener }: Registration): Promise<void> {
    this.#byLabel.delete(label);
    await listener?.close();
  }

  /** A DID's own absent registrations give way to its new ones at once, and other people's only once they are stale. */
  async #makeRoom(did: string): Promise<void> {
    const { clock, maxRegistrations, ports } = this.#options;
    const all = [...this.#byLabel.values()].toSorted((a, b) => a.seenAt - b.seenAt);
    const own = all.filter((each) => each.did === did);
    const most = Math.min(maxRegistrations, ports ? ports.to - ports.from + 1 : Infinity);
    if (own.length >= MAX_PER_DID) {
      const absent = own.find(({ line }) => !line);
      if (absent) return this.#remove(absent);
      throw new TenderError('TooManyRegistrations', `an account can register ${MAX_PER_DID} components`, {
        next: 'Delete an Exposure that you do not need.',
      });
    }
    if (all.length < most) return;
    const stale = all.find(({ line, seenAt }) => !line && clock.now() - seenAt >= KEPT_FOR);
    if (stale) return this.#remove(stale);
    throw full(`all ${most} of its addresses are taken`);
  }

  async #addressOf(registration: Registration): Promise<string> {
    const { domain } = this.#options;
    if (domain) return new URL(`https://${registration.label}.${domain}`).origin;
    registration.listener ??= await this.#listen(registration.port);
    registration.listener.serve(registration.site);
    registration.port = registration.listener.port;
    return registration.listener.url;
  }

  async #listen(kept: number | undefined): Promise<Listener> {
    const { listen, ports: { from, to } = { from: 0, to: 0 } } = this.#options;
    const taken = new Set([...this.#byLabel.values()].map(({ port }) => port));
    for (let port = kept ?? from; port <= (kept ?? to); port++) {
      if (!kept && taken.has(port)) continue;
      try {
        return await listen(port);
      } catch (error) {
        if (codeOf(error) !== 'EADDRINUSE') throw error;
      }
    }
    if (!kept) throw full(`no port from ${from} to ${to} is free`);
    throw new TenderError('PortInUse', `another program on the ingress's host has taken port ${kept}`, {
      next: "Ask the ingress's operator to stop that program.",
    });
  }

  #save(): void {
    const { file, clock } = this.#options;
    const entries = [...this.#byLabel.values()].map(({ did, slot, port, seenAt, line }) => ({
      did,
      slot,
      port,
      seenAt: line ? clock.now() : seenAt,
    }));
    writeBook(file, entries);
  }

  /** Or else, after a crash, a party that was connected all along would look long gone. */
  #saveDaily(): void {
    this.#cancelSave = this.#options.clock.after(24 * HOUR, () => {
      this.#saveTimes();
      this.#saveDaily();
    });
  }

  /** The addresses are on disk already, so a full disk is no reason to fail. */
  #saveTimes(): void {
    try {
      this.#save();
    } catch (error) {
      this.#options.log.warn({ error: messageOf(error) }, 'registrations not saved');
    }
  }
}

function labelOf(did: string, slot: string): string {
  return shortHash(`${did} ${slot}`, 32);
}

function full(why: string): TenderError {
  return new TenderError('IngressFull', `the ingress is full: ${why}`, {
    next: "Ask its operator to raise the IngressProxy's spec.maxRegistrations, or to widen spec.ports.",
  });
}
