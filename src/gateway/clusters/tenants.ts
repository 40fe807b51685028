import { once } from 'node:events';
import { connect, type TLSSocket } from 'node:tls';
import { identityOf } from '../../clusters/plane/identity.ts';
import { SECOND } from '../../host/clock.ts';
import { Lru } from '../../host/lru.ts';
import type { Cluster } from '../../kinds/cluster.ts';
import { KubernetesClient } from '../../store/kubernetes-client.ts';
import { type Credential, issue } from '../../vault/certificates.ts';
import type { Gateway, Member } from '../context.ts';
import { refuseUnlessServing, unavailable } from './state.ts';

/** A member can make its API server say anything, as through an APIService. */
const MAX_REPLY_BYTES = 8 * 2 ** 20;
const CALL_DEADLINE = 30 * SECOND;

type Access = Credential & { ca: string };

/** The way into members' clusters, as their administrator. No certificate of it leaves the gateway. */
export class Tenants {
  readonly #gateway: Gateway;
  readonly #access = new Lru<Access>(256);

  constructor(gateway: Gateway) {
    this.#gateway = gateway;
  }

  /** A connection to the API server, which ends when `signal` aborts. */
  async connect(member: Member, cluster: Cluster, signal: AbortSignal): Promise<TLSSocket> {
    const { url, ...tls } = await this.#accessTo(member, cluster);
    const { hostname: host, port } = new URL(url);
    signal.throwIfAborted();
    const socket = connect({ host, port: Number(port), ...tls }).setNoDelay();
    // Its user hears of the close. An error that came before it listened would end the daemon.
    socket.on('error', () => {});
    signal.addEventListener('abort', () => socket.destroy());
    await once(socket, 'secureConnect', { signal }).catch((cause: unknown) => {
      throw unavailable(cluster, cause);
    });
    return socket;
  }

  /** Lends a client for one method's work, which fails as `Unreachable` once `use` aborts. The caller aborts it when done. */
  async using<T>(
    member: Member,
    cluster: Cluster,
    use: AbortController,
    work: (client: KubernetesClient) => Promise<T>,
  ): Promise<T> {
    const access = await this.#accessTo(member, cluster);
    const client = new KubernetesClient({ ...access, maxReplyBytes: MAX_REPLY_BYTES });
    if (use.signal.aborted) throw unavailable(cluster);
    use.signal.addEventListener('abort', () => client.close());
    return work(client).finally(this.#gateway.runtime.clock.after(CALL_DEADLINE, () => use.abort()));
  }

  async #accessTo({ did }: Member, cluster: Cluster): Promise<Access & { url: string }> {
    const { vault, runtime } = this.#gateway;
    const { namespace, name, uid } = cluster.metadata;
    refuseUnlessServing(this.#gateway, cluster);
    if (!cluster.status.URL) throw unavailable(cluster);
    let access = this.#access.get(uid);
    if (!access) {
      const now = runtime.clock.now();
      const { ca } = await identityOf(vault.workspace(namespace), name, now);
      const credential = await issue(ca, { name: did, group: 'system:masters', uses: ['clientAuth'] }, now);
      this.#access.set(uid, (access = { ca: ca.cert, ...credential }));
    }
    return { ...access, url: cluster.status.URL };
  }
}
