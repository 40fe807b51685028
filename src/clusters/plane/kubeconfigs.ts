import { randomBytes } from 'node:crypto';
import { backoff, type Clock, delay, SECOND, timestamp } from '../../host/clock.ts';
import { TenderError } from '../../host/errors.ts';
import { builtInKind } from '../../kinds/built-in.ts';
import type { Cluster } from '../../kinds/cluster.ts';
import type { Resource } from '../../kinds/kind.ts';
import type { Grant } from '../../kinds/local-api.ts';
import { GROUP } from '../../kinds/names.ts';
import type { KubernetesStore } from '../../store/kubernetes-store.ts';
import { type Credential, issue } from '../../vault/certificates.ts';
import type { Secrets } from '../../vault/vault.ts';
import { bind, ClusterRoleBinding, kubeconfigText, openAsAdministrator, WRITER } from './access.ts';
import { identityOf } from './identity.ts';

export const ID_LABEL = `tender.${GROUP}/kubeconfig`;
const EXPIRY_ANNOTATION = `tender.${GROUP}/expires`;
const REVIEWS = 12;

const SubjectAccessReview = builtInKind<Resource & { spec: object; status?: { allowed: boolean } }>(
  'authorization.k8s.io/v1',
  'SubjectAccessReview',
);

const userOf = (id: string) => `tender:kubeconfig:${id}`;

interface Parts {
  namespace: string;
  name: string;
  url: string;
  ca: Credential;
  store: KubernetesStore;
  clock: Clock;
}

/**
 * Kubernetes cannot revoke a certificate. So each kubeconfig is a user of its own, in no group, whose rights
 * all come from one binding.
 */
export class Kubeconfigs {
  readonly #parts: Parts;

  /** The caller closes it. */
  static async open({ metadata, status }: Cluster, secrets: Secrets, clock: Clock): Promise<Kubeconfigs> {
    const [{ namespace, name }, { phase, message, URL: url }] = [metadata, status];
    if (phase !== 'Ready' || !url) {
      throw new TenderError(
        'NotReady',
        `the cluster "${name}" is not ready: ${message ?? 'it is starting'}`,
        {
          next: `Start it, or wait for it, with: tender cluster start ${name} -n ${namespace}`,
        },
      );
    }
    const { ca } = await identityOf(secrets, name, clock.now());
    return new Kubeconfigs({
      namespace,
      name,
      url,
      ca,
      clock,
      store: await openAsAdministrator(url, ca, clock.now()),
    });
  }

  private constructor(parts: Parts) {
    this.#parts = parts;
  }

  async issue(ttlSeconds: number): Promise<Grant & { kubeconfig: string }> {
    const { name, url, ca, store, clock } = this.#parts;
    const [id, now] = [randomBytes(5).toString('hex'), clock.now()];
    // A certificate counts whole seconds.
    const expires = (Math.ceil(now / SECOND) + ttlSeconds) * SECOND;
    const [user, expiresAt] = [userOf(id), timestamp(expires)];
    const credential = await issue(ca, { name: user, uses: ['clientAuth'], expires }, now);
    const metadata = {
      name: user,
      labels: { [ID_LABEL]: id },
      annotations: { [EXPIRY_ANNOTATION]: expiresAt },
    };
    await bind(store, metadata, 'cluster-admin', { kind: 'User', name: user });
    await Promise.all([this.#confirm(id, true), this.#dropExpired()]);
    return {
      id,
      issuedAt: timestamp(now),
      expiresAt,
      kubeconfig: kubeconfigText(name, url, ca.cert, credential),
    };
  }

  /** Those that still work, oldest first. */
  async list(): Promise<Grant[]> {
    return (await this.#grants())
      .filter((grant) => !this.#hasExpired(grant))
      .toSorted((a, b) => a.issuedAt.localeCompare(b.issuedAt));
  }

  /** Resolves once the API server refuses it. */
  async revoke(id: string): Promise<void> {
    if (!(await this.#unbind(id))) {
      throw new TenderError('NotFound', `the cluster "${this.#parts.name}" has no kubeconfig "${id}"`, {
        next: `See: tender cluster kubeconfigs ${this.#parts.name} -n ${this.#parts.namespace}`,
      });
    }
    await this.#confirm(id, false);
  }

  close(): void {
    this.#parts.store.close();
  }

  async #grants(): Promise<Grant[]> {
    const { items } = await this.#parts.store.list(ClusterRoleBinding, { labels: ID_LABEL });
    return items.map(({ metadata: { labels, annotations, creationTimestamp } }) => ({
      id: labels?.[ID_LABEL] ?? '',
      issuedAt: creationTimestamp,
      expiresAt: annotations?.[EXPIRY_ANNOTATION] ?? '',
    }));
  }

  #hasExpired({ expiresAt }: Grant): boolean {
    return Date.parse(expiresAt) < this.#parts.clock.now();
  }

  async #dropExpired(): Promise<void> {
    for (const grant of await this.#grants()) if (this.#hasExpired(grant)) await this.#unbind(grant.id);
  }

  #unbind(id: string): Promise<object | undefined> {
    return this.#parts.store.delete(ClusterRoleBinding, { namespace: '', name: userOf(id) });
  }

  /** The authorizer hears of a binding a moment after it is stored. */
  async #confirm(id: string, allowed: boolean): Promise<void> {
    const { store, clock } = this.#parts;
    const spec = { user: userOf(id), resourceAttributes: { verb: '*', group: '*', resource: '*' } };
    const review = { metadata: { namespace: '', name: '' }, spec };
    for (let attempt = 0; attempt < REVIEWS; attempt++) {
      if ((await store.create(SubjectAccessReview, review, WRITER)).status?.allowed === allowed) return;
      await delay(clock, backoff(attempt, 5, SECOND));
    }
    throw new TenderError(
      'Conflict',
      `the user ${spec.user} ${allowed ? 'has no' : 'still has its'} rights`,
      {
        next: 'Look for what else binds it: kubectl get clusterrolebindings -o wide',
      },
    );
  }
}
