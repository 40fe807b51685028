import { mkdir } from 'node:fs/promises';
import { isDeepStrictEqual } from 'node:util';
import type { Runtime } from '../control/runtime.ts';
import { unlessAborted } from '../host/abort.ts';
import { backoff, delay, MINUTE, SECOND, timestamp } from '../host/clock.ts';
import { hasReason, messageOf, Outage, TenderError } from '../host/errors.ts';
import type { Component, ComponentSpec, ServiceRef } from '../kinds/component.ts';
import type { Kind } from '../kinds/kind.ts';
import type { Site } from '../net/listen.ts';
import type { Secrets } from '../vault/vault.ts';
import type { Exposed } from './exposures.ts';
import { type Front, openFront } from './front.ts';
import type { Instance, Service } from './service.ts';

/** After a run this long, the next restart is quick again. */
const STABLE_AFTER = 5 * MINUTE;
const STOP_TIMEOUT = 30 * SECOND;

export type RunState<I> =
  | { phase: 'Starting'; waitingFor?: string | Outage }
  | { phase: 'Ready'; instance: I; url: string; startedAt: string }
  | { phase: 'Failed'; reason: 'Failed' | 'ServiceExited'; error: unknown };

export interface RunHost {
  runtime: Runtime;
  dir: string;
  secrets: Secrets;
  /** The URL of a component in the same workspace, once it is ready. `onWait` is called if it is not. */
  endpoint(kind: Kind, name: string, signal: AbortSignal, onWait: () => void): Promise<string>;
  /** Calls back if that component comes up at a URL other than `url`. */
  onMove(kind: Kind, name: string, url: string, signal: AbortSignal, moved: () => void): void;
  siteOf(kind: string, name: string): Site;
  exposure(): Exposed | undefined;
  /** Another component that stands in this one's way, by name. */
  rival(): string | undefined;
  onChange(): void;
}

/** One generation of one component: started, and started again as its restart policy says, until stopped. */
export class Run<T extends Component, I extends Instance> {
  readonly object: T;
  state: RunState<I> = { phase: 'Starting' };
  /** The port last bound. */
  port: number | undefined;
  restarts: number;
  /** Whether the service is starting, serving or stopping. */
  active = false;
  readonly #service: Service<T, I>;
  readonly #host: RunHost;
  readonly #stop = new AbortController();
  /** The components that this start is waiting for. */
  #waits = new Set<string>();
  readonly #exposure: Exposed | undefined;
  #peerMoved = false;
  readonly #ended: Promise<void>;

  constructor(service: Service<T, I>, object: T, host: RunHost) {
    this.object = object;
    this.port = object.status.port;
    this.restarts = object.status.restarts ?? 0;
    this.#service = service;
    this.#host = host;
    this.#exposure = host.exposure();
    this.#ended = this.#supervise();
  }

  /** Throws if the service has not stopped in time. It may then be called again. */
  async stop(): Promise<void> {
    this.#stop.abort();
    if (this.state.phase === 'Ready') this.state = { phase: 'Starting' };
    const ended = new AbortController();
    void this.#ended.then(() => ended.abort());
    await delay(this.#host.runtime.clock, STOP_TIMEOUT, ended.signal);
    if (ended.signal.aborted) return;
    const error = new TenderError('StopTimeout', 'the service has not stopped after 30 s');
    this.state = { phase: 'Failed', reason: 'Failed', error };
    throw error;
  }

  get stopping(): boolean {
    return this.#stop.signal.aborted;
  }

  /** Whether its own address, or one that it has looked up, has changed since. Another run must then replace it. */
  get outdated(): boolean {
    return this.#peerMoved || !isDeepStrictEqual(this.#exposure, this.#host.exposure());
  }

  async #supervise(): Promise<void> {
    const { clock, log } = this.#host.runtime;
    const { signal } = this.#stop;
    // A deleted object is held until its service has drained, which takes a running one.
    const restartPolicy = this.object.metadata.deletionTimestamp ? 'Always' : this.object.spec.restartPolicy;
    for (let attempt = 0; !signal.aborted; attempt++) {
      const began = clock.now();
      const error = await this.#once().catch((thrown: unknown) => thrown);
      if (signal.aborted) return;
      if (error instanceof Outage) {
        await this.#sitOut(error);
        continue;
      }
      log.warn({ error: error && messageOf(error) }, 'service ended');
      const again = restartPolicy === 'Always' || (restartPolicy === 'OnFailure' && error !== undefined);
      if (again) this.restarts++;
      this.#report({
        phase: 'Failed',
        reason: this.state.phase === 'Failed' ? this.state.reason : 'Failed',
        error,
      });
      if (!again) return;
      if (clock.now() - began >= STABLE_AFTER) attempt = 0;
      await delay(clock, backoff(attempt, SECOND, 30 * SECOND), signal);
      if (!signal.aborted) this.#report({ phase: 'Starting' });
    }
  }

  /** An outage is no failure of the service's, so the restart policy has no say. */
  async #sitOut(outage: Outage): Promise<void> {
    const { signal } = this.#stop;
    this.#report({ phase: 'Starting', waitingFor: outage });
    await unlessAborted(signal, () => outage.over).catch(() => {});
    if (!signal.aborted) this.#report({ phase: 'Starting' });
  }

  /** Runs the service until it exits or is stopped. Resolves to the error that it exited with. */
  async #once(): Promise<unknown> {
    const { runtime, dir } = this.#host;
    const { signal } = this.#stop;
    let exit: (error?: unknown) => void = () => {};
    const exited = new Promise((resolve) => (exit = resolve));
    const over = new AbortController();
    const onStop = () => {
      over.abort();
      exit();
    };
    signal.addEventListener('abort', onStop);
    this.#waits = new Set();
    let front: Front | undefined;
    let instance: I | undefined;
    try {
      const rival = this.#host.rival();
      if (rival) {
        throw new TenderError(
          'Duplicate',
          `a workspace has one ${this.object.kind}, and this one has "${rival}"`,
          { next: 'Delete one of them.' },
        );
      }
      this.active = true;
      await mkdir(dir, { recursive: true, mode: 0o700 });
      const { serve } = this.object.spec;
      front = serve && (await this.#openFront(serve));
      this.port = front?.listener.port;
      if (this.#exposure && !this.#exposure.address) {
        this.#report({ phase: 'Starting', waitingFor: `exposure/${this.#exposure.name}` });
        return await exited;
      }
      const url = this.#exposure?.address ?? front?.url ?? '';
      const resolve = (kind: Kind, ref: ServiceRef) => this.#resolve(kind, ref, over.signal);
      instance = await this.#service.start({
        object: this.object,
        url,
        dir,
        log: runtime.log,
        resolve,
        siteOf: this.#host.siteOf,
        listen: front?.listen ?? (() => Promise.reject(new Error('this kind has no listener'))),
        exit,
        changed: () => this.#host.onChange(),
      });
      if (signal.aborted) return undefined;
      if (instance.site) front?.listener.serve(instance.site);
      if (instance.accept) front?.listener.accept(instance.accept);
      this.#report({ phase: 'Ready', instance, url, startedAt: timestamp(runtime.clock.now()) });
      const error = await exited;
      // Said before the teardown, which may be slow, and which ends a drain without finishing it.
      if (!signal.aborted) this.#report({ phase: 'Failed', reason: 'ServiceExited', error });
      return error;
    } finally {
      signal.removeEventListener('abort', onStop);
      over.abort();
      try {
        await front?.close();
        await instance?.stop();
      } catch (error) {
        // Thrown on, it would hide why the service ended, and be heard by nobody if we had stopped it.
        runtime.log.warn({ error: messageOf(error) }, 'service did not stop cleanly');
      } finally {
        this.active = false;
      }
    }
  }

  async #openFront(serve: ComponentSpec['serve']): Promise<Front> {
    const { secrets, runtime } = this.#host;
    const { scheme } = this.#service;
    return openFront(serve, this.port, secrets, runtime.log, scheme).catch((error: unknown) => {
      // The kept port may be that of another replica on this host.
      if (!this.#service.everywhere || !runtime.duty || !hasReason(error, 'PortInUse')) throw error;
      return openFront(serve, undefined, secrets, runtime.log, scheme);
    });
  }

  async #resolve(kind: Kind, ref: ServiceRef, signal: AbortSignal): Promise<string> {
    if ('url' in ref) return new URL(ref.url).origin;
    const other = `${kind.kind.toLowerCase()}/${ref.name}`;
    const waits = this.#waits;
    const url = await this.#host.endpoint(kind, ref.name, signal, () => {
      waits.add(other);
      this.#reportWait();
    });
    this.#host.onMove(kind, ref.name, url, signal, () => {
      this.#peerMoved = true;
      this.#host.onChange();
    });
    waits.delete(other);
    this.#reportWait();
    return url;
  }

  #reportWait(): void {
    const [waitingFor] = this.#waits;
    if (this.state.phase === 'Starting' && this.state.waitingFor !== waitingFor)
      this.#report({ phase: 'Starting', waitingFor });
  }

  #report(state: RunState<I>): void {
    this.state = state;
    this.#host.onChange();
  }
}
