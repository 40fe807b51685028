import { randomBytes } from 'node:crypto';
import { parseJson } from '../../atproto/json.ts';
import { vaultPathOf } from '../../clusters/plane/identity.ts';
import { SECOND, timestamp } from '../../host/clock.ts';
import { TenderError } from '../../host/errors.ts';
import { shortHash } from '../../host/hash.ts';
import * as z from '../../host/zod.ts';
import { Cluster } from '../../kinds/cluster.ts';
import type { ListedGrant } from '../../kinds/console.ts';
import type { Key } from '../../kinds/kind.ts';
import type { Grant } from '../../kinds/local-api.ts';
import { notFound } from '../../store/revise.ts';
import type { Secrets } from '../../vault/vault.ts';
import type { Gateway } from '../context.ts';
import { kubeconfigFor } from './address.ts';

export const MAX_KUBECONFIGS = 100;

const FOLDER = 'kubeconfigs';
const ID = /^[0-9a-f]{10}$/;

const Stored = z.object({
  version: z.literal(1),
  /** The cluster's uid. */
  instance: z.string(),
  tokenHash: z.string(),
  issuedAt: z.string(),
  expiresAt: z.string().optional(),
});
type Stored = z.infer<typeof Stored>;

/**
 * A member's kubeconfig holds a token that only the gateway honours. Its hash is in the vault, and not in the cluster,
 * so that its holder, who administers the cluster, cannot undo a revocation, and a stopped cluster's can be revoked.
 */
export class MemberKubeconfigs {
  readonly #gateway: Gateway;
  readonly #key: Key;
  readonly #secrets: Secrets;
  readonly #folder: string;

  constructor(gateway: Gateway, { workspace }: { workspace: string }, cluster: string) {
    this.#gateway = gateway;
    this.#key = { namespace: workspace, name: cluster };
    this.#secrets = gateway.vault.workspace(workspace);
    this.#folder = `${vaultPathOf(cluster)}/${FOLDER}`;
  }

  issue(ttlSeconds: number): Promise<Grant & { kubeconfig: string }>;
  issue(ttlSeconds: number | undefined): Promise<ListedGrant & { kubeconfig: string }>;
  async issue(ttlSeconds: number | undefined): Promise<ListedGrant & { kubeconfig: string }> {
    const [{ metadata }, now] = [await this.#cluster(), this.#gateway.runtime.clock.now()];
    if (metadata.deletionTimestamp)
      throw new TenderError('Conflict', `the cluster "${metadata.name}" is being deleted`);
    const id = randomBytes(5).toString('hex');
    const token = `${id}.${randomBytes(24).toString('base64url')}`;
    const kubeconfig = kubeconfigFor(this.#gateway, this.#key, token);
    if ((await this.list()).length >= MAX_KUBECONFIGS) {
      throw new TenderError('Conflict', `the cluster "${metadata.name}" has ${MAX_KUBECONFIGS} kubeconfigs`, {
        next: 'Revoke one that is no longer used.',
      });
    }
    const times = {
      issuedAt: timestamp(now),
      expiresAt: ttlSeconds === undefined ? undefined : timestamp(now + ttlSeconds * SECOND),
    };
    const stored: Stored = { version: 1, instance: metadata.uid, tokenHash: hashOf(token), ...times };
    await this.#secrets.put({ path: this.#pathOf(id) }, JSON.stringify(stored));
    return { id, ...times, kubeconfig };
  }

  /** Those that still work, oldest first. The others are forgotten. */
  async list(): Promise<ListedGrant[]> {
    const cluster = await this.#cluster();
    const grants: ListedGrant[] = [];
    for (const { path } of await this.#secrets.list(this.#folder)) {
      const id = path.slice(this.#folder.length + 1);
      const stored = await this.#read(id, cluster);
      if (stored) grants.push({ id, issuedAt: stored.issuedAt, expiresAt: stored.expiresAt });
      else await this.#secrets.remove(path);
    }
    return grants.toSorted((a, b) => a.issuedAt.localeCompare(b.issuedAt));
  }

  /** Resolves once it is refused, and its connections are cut. */
  async revoke(id: string): Promise<void> {
    if (!(await this.#read(id, await this.#cluster()))) {
      throw new TenderError('NotFound', `the cluster "${this.#key.name}" has no such kubeconfig`, {
        next: 'List its kubeconfigs to see their ids.',
      });
    }
    await this.#end(this.#pathOf(id));
  }

  async revokeAll(): Promise<void> {
    await Promise.all((await this.#secrets.list(this.#folder)).map(({ path }) => this.#end(path)));
  }

  /** The cluster, if the token opens it. Aborts `use` when it no longer does. The caller aborts `use` when done. */
  async open(token: string, use: AbortController): Promise<Cluster | undefined> {
    const { store, clock } = this.#gateway.runtime;
    const [id = ''] = token.split('.');
    // Before the read, so that no revocation falls between the two.
    const undos = [this.#secrets.watch((path) => path === this.#pathOf(id) && use.abort())];
    const undo = () => undos.forEach((each) => each());
    use.signal.addEventListener('abort', undo);
    const cluster = await store.get(Cluster, this.#key);
    const stored = cluster && (await this.#read(id, cluster));
    if (use.signal.aborted || stored?.tokenHash !== hashOf(token)) return void undo();
    if (stored.expiresAt)
      undos.push(clock.after(Date.parse(stored.expiresAt) - clock.now(), () => use.abort()));
    return cluster;
  }

  async #end(path: string): Promise<void> {
    // The vault tells its watchers of a write, but not of a removal.
    await this.#secrets.put({ path }, 'revoked');
    await this.#secrets.remove(path);
  }

  /** Undefined unless it works. */
  async #read(id: string, { metadata }: Cluster): Promise<Stored | undefined> {
    const text = ID.test(id) ? await this.#secrets.get({ path: this.#pathOf(id) }) : undefined;
    const stored = Stored.safeParse(parseJson(text ?? '')).data;
    const hasExpired = stored?.expiresAt && Date.parse(stored.expiresAt) <= this.#gateway.runtime.clock.now();
    return stored?.instance === metadata.uid && !hasExpired ? stored : undefined;
  }

  async #cluster(): Promise<Cluster> {
    const cluster = await this.#gateway.runtime.store.get(Cluster, this.#key);
    if (!cluster) throw notFound(Cluster, this.#key);
    return cluster;
  }

  #pathOf(id: string): string {
    return `${this.#folder}/${id}`;
  }
}

/** For a member who is shut out, so that none works again if they come back. */
export async function forgetKubeconfigs(secrets: Secrets): Promise<void> {
  for (const { path } of await secrets.list(vaultPathOf('')))
    if (path.split('/')[2] === FOLDER) await secrets.remove(path);
}

const hashOf = (token: string) => shortHash(token, 64);
