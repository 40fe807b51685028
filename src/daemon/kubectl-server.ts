import { kubectlApi } from '../apiserver/kubectl-api.ts';
import type { Runtime } from '../control/runtime.ts';
import { backoff, SECOND } from '../host/clock.ts';
import { codeOf, messageOf, TenderError } from '../host/errors.ts';
import type { KubectlCredential } from '../kinds/local-api.ts';
import { listen, type Listener } from '../net/listen.ts';
import type { SqliteStore } from '../store/sqlite-store.ts';
import { authority, type Credential, endOf, issue } from '../vault/certificates.ts';
import type { Secrets } from '../vault/vault.ts';
import { KubectlGrants } from './kubectl-grants.ts';

const LOOPBACK = '127.0.0.1';
const KEYS = 'kubectl/authority';

type EmbeddedRuntime = Runtime & { store: SqliteStore };

/** The embedded API over TLS, on a port of loopback that it keeps. */
export class KubectlServer {
  readonly grants: KubectlGrants;
  readonly #runtime: EmbeddedRuntime;
  readonly #secrets: Secrets;
  readonly #api: ReturnType<typeof kubectlApi>;
  #opening: Promise<{ listener: Listener; ca: string }> | undefined;
  #listener: Listener | undefined;
  #cancelRetry = () => {};

  constructor(runtime: EmbeddedRuntime, secrets: Secrets, file: string) {
    this.#runtime = runtime;
    this.#secrets = secrets;
    this.grants = new KubectlGrants(file, runtime.clock);
    this.#api = kubectlApi(runtime, this.grants.authenticate);
  }

  /** Serves the kubeconfigs that are out. While the port is taken or the vault is away, it keeps trying. */
  async start(): Promise<void> {
    await this.#api.controller.start();
    await this.#resume(0);
  }

  async issue(ttlSeconds: number): Promise<KubectlCredential> {
    const { listener, ca } = await this.#open();
    return { ...this.grants.issue(ttlSeconds, listener.port), server: listener.url, ca };
  }

  async stop(): Promise<void> {
    this.#cancelRetry();
    this.grants.close();
    await Promise.all([this.#listener?.close(), this.#api.controller.stop()]);
  }

  async #resume(attempt: number): Promise<void> {
    const { clock, log } = this.#runtime;
    try {
      if (this.grants.list().length > 0) await this.#open();
    } catch (error) {
      if (attempt === 0) log.warn({ error: messageOf(error) }, 'kubectl is not served yet');
      this.#cancelRetry = clock.after(
        backoff(attempt, SECOND, 30 * SECOND),
        () => void this.#resume(attempt + 1),
      );
    }
  }

  #open() {
    return (this.#opening ??= this.#serve().catch((error: unknown) => {
      this.#opening = undefined;
      throw error;
    }));
  }

  async #serve() {
    const now = this.#runtime.clock.now();
    const ca = await authority(this.#secrets, KEYS, 'Tender API', now);
    const listener = (this.#listener = await this.#bind(await this.#serving(ca, now)));
    listener.serve(this.#api.app);
    return { listener, ca: ca.cert };
  }

  /** Kept for as long as its authority is not extended, so that a restart need not load what makes certificates. */
  async #serving(ca: Credential, now: number): Promise<Credential> {
    const ref = { path: KEYS, key: 'serving' };
    const kept = JSON.parse((await this.#secrets.get(ref)) ?? 'null') as Credential | null;
    if (kept && endOf(kept.cert) >= endOf(ca.cert)) return kept;
    const issued = await issue(
      ca,
      { name: 'Tender', uses: ['serverAuth'], hosts: [LOOPBACK, 'localhost'] },
      now,
    );
    await this.#secrets.put(ref, JSON.stringify(issued));
    return issued;
  }

  async #bind(tls: Credential): Promise<Listener> {
    const { port = 0 } = this.grants;
    try {
      return await listen({ host: LOOPBACK, port, tls });
    } catch (error) {
      if (codeOf(error) !== 'EADDRINUSE') throw error;
      if (this.grants.list().length === 0) return listen({ host: LOOPBACK, port: 0, tls });
      throw new TenderError('PortTaken', `another program has port ${port}, which your kubeconfigs name`, {
        next: 'Stop that program. Or, to move to a free port, first run: tender kubeconfig revoke --all',
      });
    }
  }
}
