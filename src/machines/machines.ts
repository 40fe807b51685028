import { EventEmitter, once } from 'node:events';
import type { Duplex } from 'node:stream';
import { conditionsFor, shorten } from '../control/conditions.ts';
import { AGAIN, Controller, type Result } from '../control/controller.ts';
import type { Runtime } from '../control/runtime.ts';
import { MINUTE, SECOND, timestamp } from '../host/clock.ts';
import { hasReason, messageOf, TenderError } from '../host/errors.ts';
import { type Key, keyText } from '../kinds/kind.ts';
import type { Machine, MachineKind, MachineStatus } from '../kinds/machine.ts';
import { GROUP } from '../kinds/names.ts';
import { bytesOf } from '../kinds/quantity.ts';
import { describeEnding } from '../kinds/sandbox.ts';
import type { Vault } from '../vault/vault.ts';
import { type GuestChannel, type GuestReport, openChannel } from './channel.ts';
import type { Driver, LostReason, SandboxResult } from './driver.ts';
import { nextMachineStep } from './machine-step.ts';
import type { GuestSetup } from './user-data.ts';

const SWEEP_INTERVAL = 5 * MINUTE;
const RECONNECT_DELAY = 100;
const ADOPTION_TIMEOUT = 5 * SECOND;

const LOSSES: Record<LostReason, string> = {
  GuestPoweroff: 'the guest shut itself down',
  VMMExited: 'the process that ran the guest has gone',
  OOMKilled: 'the guest ran out of memory',
  HostRebooted: 'the host was restarted',
};

/** A channel, once it is open, and what has come over it. */
interface Contact {
  channel?: GuestChannel;
  report?: GuestReport;
  error?: unknown;
  closed?: true;
}

export type CallHandler = (machine: Machine, connection: Duplex) => void;

/** Makes the machines of one driver match the objects of one backend kind, and keeps a channel to each. */
export class Machines {
  readonly kind: MachineKind;
  readonly driver: Driver;
  readonly finalizer: string;
  readonly controller: Controller<Machine>;
  /** Who answers the calls of each workspace's guests. */
  readonly callHandlers = new Map<string, CallHandler>();
  readonly #runtime: Runtime;
  readonly #vault: Vault;
  readonly #contacts = new Map<string, Contact>();
  /** The streams that close when a sandbox's program ends. */
  readonly #vigils = new Map<string, Duplex>();
  /** The uid behind each name, until its machine has been destroyed. */
  readonly #undestroyed = new Map<string, string>();
  readonly #news = new EventEmitter().setMaxListeners(0);
  readonly #withUid: (uid: string) => Machine[];
  /** The names that have had an object since the start. Undefined once a sweep has left no machine without one. */
  #accountedFor: Set<string> | undefined = new Set();
  #cancelSweep = () => {};

  constructor(runtime: Runtime, kind: MachineKind, driver: Driver, vault: Vault) {
    this.kind = kind;
    this.driver = driver;
    this.#runtime = runtime;
    this.#vault = vault;
    const name = kind.kind.toLowerCase();
    this.finalizer = `${name}.${GROUP}/release`;
    this.controller = new Controller(runtime, kind, {
      name,
      workers: 8,
      finalizer: this.finalizer,
      reconcile: (machine) => this.#reconcile(machine),
      removed: (key) => this.#discard(key),
    });
    this.#withUid = this.controller.cache.index(({ metadata }) => metadata.uid);
  }

  async start(): Promise<void> {
    await this.controller.start();
    await this.#sweep();
  }

  /** Leaves the machines running, for the next daemon to adopt. */
  async stop(): Promise<void> {
    this.#cancelSweep();
    await this.controller.stop();
    for (const uid of this.#contacts.keys()) this.#hangUp(uid);
    for (const stream of this.#vigils.values()) stream.destroy();
  }

  /** Whether a machine may still exist under this name. It outlives its object if the finalizer is taken off by hand. */
  mayExist(key: Key): boolean {
    return this.#undestroyed.has(keyText(key));
  }

  /** Whether a machine that lost its object before the start, and has outlasted the sweep, may have had this name. */
  mayBeOrphaned(key: Key): boolean {
    return this.#accountedFor?.has(keyText(key)) === false;
  }

  /** A stream to a port of a running guest. */
  async dial(key: Key, port: number): Promise<Duplex> {
    const { cache } = this.controller;
    const open = () => {
      const contact = this.#contacts.get(cache.get(key)?.metadata.uid ?? '');
      return contact?.closed ? undefined : contact?.channel;
    };
    // Just after a restart, the guest may not have been adopted yet.
    const deadline = AbortSignal.timeout(ADOPTION_TIMEOUT);
    while (!open() && cache.get(key)?.status.phase === 'Running' && !deadline.aborted) {
      await once(this.#news, 'contact', { signal: deadline }).catch(() => {});
    }
    const channel = open();
    if (!channel) throw new TenderError('NotRunning', 'the machine is not running');
    return channel.dial(port);
  }

  async #reconcile(machine: Machine): Promise<Result> {
    const { uid, deletionTimestamp } = machine.metadata;
    this.#undestroyed.set(keyText(machine.metadata), uid);
    this.#accountedFor?.add(keyText(machine.metadata));
    if (deletionTimestamp) return this.#discard(machine.metadata);

    const step = nextMachineStep(machine, await this.driver.inspect(uid));
    switch (step.do) {
      case 'nothing':
        return;
      case 'boot':
        return this.#boot(machine);
      case 'attend':
        return this.#attend(machine);
      case 'collect':
        await this.#collect(machine, step.result);
        return this.#destroy(uid);
      case 'clear':
        return this.#destroy(uid);
      case 'bury': {
        // The reason goes with the remains, so it is stored first.
        const noted = await this.#report(machine, { lostReason: step.reason });
        await this.#destroy(uid);
        await this.#report(noted, { phase: 'Lost', message: LOSSES[step.reason] });
      }
    }
  }

  async #boot(machine: Machine): Promise<Result> {
    const { uid: id } = machine.metadata;
    const { hostname, vcpu: cpus, mem, disk, flavor, allow, sandbox } = machine.spec;
    const program = sandbox && {
      source: (await this.#setupOf(machine)).userData,
      net: sandbox.net,
      timeoutMs: sandbox.timeoutSeconds * SECOND,
    };
    const startedAt = timestamp(this.#runtime.clock.now());
    const booting = await this.#report(machine, {
      phase: 'Booting',
      message: sandbox ? 'starting the program' : 'starting the guest and running its user data',
      startedAt,
    });
    try {
      await this.driver.start({
        id,
        hostname,
        cpus,
        memBytes: bytesOf(mem),
        diskBytes: bytesOf(disk),
        flavor,
        allow,
        program,
      });
    } catch (error) {
      if (hasReason(error, 'MachineEnded')) return AGAIN;
      // It may have run. Once its remains are gone, only this keeps it from being booted again after a crash.
      const noted = await this.#report(booting, { lostReason: 'VMMExited' });
      await this.#destroy(id);
      const next = error instanceof TenderError && error.next ? ` ${error.next}` : '';
      await this.#report(noted, {
        phase: 'Failed',
        lostReason: undefined,
        message: `the guest did not start: ${messageOf(error)}.${next}`,
      });
      return;
    }
    return this.#attend(booting);
  }

  async #attend(machine: Machine): Promise<Result> {
    if (machine.spec.sandbox) return this.#keepVigil(machine);
    const { uid } = machine.metadata;
    const known = this.#contacts.get(uid);
    if (known?.closed || known?.error) {
      this.#hangUp(uid);
      if (!known.closed) throw known.error;
      // A guest that is ending closes its channel a moment before the driver can see that.
      return { after: RECONNECT_DELAY };
    }
    const { report } = await this.#contact(machine);
    if (!report || machine.status.phase === 'Running') return;
    const bootedAt = timestamp(this.#runtime.clock.now());
    await this.#report(machine, { phase: 'Running', message: undefined, bootedAt, guest: report });
  }

  async #keepVigil(machine: Machine): Promise<Result> {
    const { metadata, status } = machine;
    if (status.phase !== 'Running') {
      const bootedAt = timestamp(this.#runtime.clock.now());
      await this.#report(machine, { phase: 'Running', message: undefined, bootedAt });
    }
    const known = this.#vigils.get(metadata.uid);
    if (known?.destroyed) {
      this.#hangUp(metadata.uid);
      return { after: RECONNECT_DELAY };
    }
    if (known) return;
    try {
      const stream = await this.driver.connect(metadata.uid);
      this.#vigils.set(metadata.uid, stream);
      stream.on('error', () => {}).on('close', () => this.controller.wake(metadata));
      stream.on('end', () => stream.destroy()).resume();
      if (stream.destroyed) return AGAIN;
    } catch (error) {
      if (!hasReason(error, 'NotRunning')) throw error;
      return { after: RECONNECT_DELAY };
    }
  }

  /** A quick program is never seen running, and its result shows that it started. */
  #collect(machine: Machine, { stoppedBy: cap, ...rest }: SandboxResult): Promise<Machine> {
    const result = { ...rest, timedOut: cap === 'Time', stoppedBy: cap?.toLowerCase() };
    const { bootedAt = timestamp(this.#runtime.clock.now()) } = machine.status;
    return this.#report(machine, { phase: 'Finished', message: describeEnding(result), bootedAt, result });
  }

  /** The guest decides how long it takes to answer and to run its user data, and a release must wait behind neither. */
  async #contact(machine: Machine): Promise<Contact> {
    const { metadata, status } = machine;
    const known = this.#contacts.get(metadata.uid);
    if (known) return known;

    const setup = status.phase === 'Running' ? undefined : await this.#setupOf(machine);
    const contact: Contact = {};
    this.#contacts.set(metadata.uid, contact);
    const isCurrent = () => this.#contacts.get(metadata.uid) === contact;
    const note = (news: Partial<Contact>) => {
      Object.assign(contact, news);
      // The echo of our own hang-up would cut short the wait before the next attempt.
      if (isCurrent()) this.controller.wake(metadata);
    };
    const onCall = (connection: Duplex) => {
      const answer = this.callHandlers.get(metadata.namespace);
      if (answer) answer(machine, connection);
      else connection.destroy();
    };
    const converse = async () => {
      const channel = await openChannel(await this.driver.connect(metadata.uid), onCall);
      if (!isCurrent()) return channel.close();
      contact.channel = channel;
      this.#news.emit('contact');
      void channel.closed.then(() => note({ closed: true }));
      if (setup) note({ report: await channel.provision(setup) });
    };
    converse().catch((error: unknown) => note({ error }));
    return contact;
  }

  async #setupOf({ metadata, spec }: Machine): Promise<GuestSetup> {
    const secrets = this.#vault.workspace(metadata.namespace);
    const ref = spec.userData.vault;
    const [userData, files = '[]'] = await Promise.all([
      secrets.get(ref),
      secrets.get({ ...ref, key: 'files' }),
    ]);
    if (userData === undefined) throw new TenderError('NoUserData', `the vault has nothing at ${ref.path}`);
    return {
      hostname: spec.hostname,
      userData,
      files: JSON.parse(files) as GuestSetup['files'],
      cloudInit: spec.flavor === 'full',
    };
  }

  async #discard(key: Key): Promise<void> {
    const uid = this.#undestroyed.get(keyText(key));
    if (uid) await this.#destroy(uid);
    this.#undestroyed.delete(keyText(key));
  }

  async #destroy(uid: string): Promise<void> {
    this.#hangUp(uid);
    await this.driver.destroy(uid);
  }

  #hangUp(uid: string): void {
    this.#contacts.get(uid)?.channel?.close();
    this.#contacts.delete(uid);
    this.#vigils.get(uid)?.destroy();
    this.#vigils.delete(uid);
  }

  #report(machine: Machine, change: Partial<MachineStatus>): Promise<Machine> {
    const { phase, message, ...status } = { ...machine.status, ...change };
    const ready = { type: 'Ready', holds: phase === 'Running', reason: phase, message };
    const conditions = conditionsFor([ready], status.conditions, this.#runtime.clock.now());
    return this.controller.setStatus(machine, {
      ...status,
      phase,
      message: message && shorten(message),
      conditions,
    });
  }

  /** Ends whatever runs with no object to answer for it, and looks again at all that has one. */
  async #sweep(): Promise<void> {
    const { clock, log } = this.#runtime;
    this.#cancelSweep = clock.after(SWEEP_INTERVAL, () => void this.#sweep());
    let isClean = true;
    const warn = (error: unknown) => {
      isClean = false;
      log.warn({ error: messageOf(error) }, 'sweep failed');
    };
    const visit = async (id: string) => {
      const [machine] = this.#withUid(id);
      if (machine) this.controller.wake(machine.metadata);
      else await this.#destroy(id).catch(warn);
    };
    await this.driver.list().then((ids) => Promise.all(ids.map(visit)), warn);
    if (isClean) this.#accountedFor = undefined;
  }
}
