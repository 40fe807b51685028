import { SECOND } from '../host/clock.ts';
import { hasReason, TenderError } from '../host/errors.ts';
import type { Draft, Key, Kind, Resource } from '../kinds/kind.ts';
import { API_VERSION, apiPath } from '../kinds/names.ts';
import {
  type Call,
  errorOf,
  type KubernetesAccess,
  KubernetesClient,
  type Status,
  statusOf,
} from './kubernetes-client.ts';
import type { DeleteOptions, Patch, Selector, Store, WatchEvent, WriteOptions } from './store.ts';

type WatchLine<T> = WatchEvent<T> | { type: 'BOOKMARK'; object: T } | { type: 'ERROR'; object: Status };

/** The objects of a Kubernetes API server. An object that has no namespace has the namespace ''. */
export class KubernetesStore implements Store {
  readonly client: KubernetesClient;

  constructor(access: KubernetesAccess) {
    this.client = new KubernetesClient(access);
  }

  async get<T extends Resource>(kind: Kind<T>, key: Key): Promise<T | undefined> {
    return this.#object(kind, pathOf(kind, key), {}).catch(unlessAbsent);
  }

  /** Given a version, it lists the objects as they were then. */
  async list<T extends Resource>(kind: Kind<T>, selector: Selector = {}, resourceVersion?: string) {
    const { items, metadata } = await this.client.json<{ items: T[]; metadata: { resourceVersion: string } }>(
      pathOf(kind, { namespace: selector.namespace }),
      { query: { ...queryOf(selector), resourceVersion, resourceVersionMatch: resourceVersion && 'Exact' } },
    );
    return { items: items.map((item) => complete(kind, item)), resourceVersion: metadata.resourceVersion };
  }

  /** The server is asked to end each request well before our limit, so that silence means a dead connection. */
  async *watch<T extends Resource>(
    kind: Kind<T>,
    selector: Selector,
    resourceVersion: string,
    signal: AbortSignal,
    caughtUp?: (resourceVersion: string) => void,
  ): AsyncGenerator<WatchEvent<T>> {
    const path = pathOf(kind, { namespace: selector.namespace });
    const timeoutSeconds = Math.ceil(this.client.silenceMs / SECOND / 2);
    const query = { ...queryOf(selector), watch: true, allowWatchBookmarks: true, timeoutSeconds };
    try {
      for (;;) {
        const began = performance.now();
        const lines = this.client.lines<WatchLine<T>>(path, { query: { ...query, resourceVersion }, signal });
        for await (const line of lines) {
          if (line.type === 'ERROR') throw errorOf(line.object);
          ({ resourceVersion } = line.object.metadata);
          if (line.type === 'BOOKMARK') caughtUp?.(resourceVersion);
          else yield { type: line.type, object: complete(kind, line.object) };
        }
        // Asking again at once would flood a server that is going down. The caller backs off.
        if (performance.now() - began < (timeoutSeconds * SECOND) / 2) throw new Error('it ended a watch');
      }
    } catch (error) {
      if (!signal.aborted) throw this.client.unreachable(error);
    }
  }

  create<T extends Resource, I>(kind: Kind<T, I>, draft: Draft<NoInfer<I>>, options: WriteOptions) {
    return this.#object<T>(kind, pathOf(kind, { namespace: draft.metadata.namespace }), {
      method: 'POST',
      query: writeQuery(options),
      body: typed(kind, draft),
    });
  }

  update<T extends Resource>(kind: Kind<T>, object: T, options: WriteOptions) {
    return this.#object(kind, pathOf(kind, object.metadata, options.subresource), {
      method: 'PUT',
      query: writeQuery(options),
      body: typed(kind, object),
    });
  }

  patch<T extends Resource>(kind: Kind<T>, key: Key, patch: Patch<NoInfer<T>>, options: WriteOptions) {
    return this.#object(kind, pathOf(kind, key, options.subresource), {
      method: 'PATCH',
      // Otherwise a field that the schema lacks is dropped in silence.
      query: {
        ...writeQuery(options),
        fieldValidation: kind.apiVersion === API_VERSION ? 'Strict' : undefined,
      },
      body: patch,
      contentType: 'application/merge-patch+json',
    });
  }

  apply<T extends Resource, I>(
    kind: Kind<T, I>,
    draft: Draft<Partial<NoInfer<I>>>,
    options: WriteOptions & { force?: boolean },
  ) {
    return this.#object<T>(kind, pathOf(kind, draft.metadata, options.subresource), {
      method: 'PATCH',
      query: { ...writeQuery(options), force: options.force },
      body: typed(kind, draft),
      contentType: 'application/apply-patch+yaml',
    });
  }

  async delete<T extends Resource>(kind: Kind<T>, key: Key, options: DeleteOptions = {}) {
    // For many kinds the reply is a Status and not the object.
    const found = await this.get(kind, key);
    if (!found) return undefined;
    const { uid, resourceVersion, gracePeriodSeconds } = options;
    const body = { preconditions: { uid, resourceVersion }, gracePeriodSeconds };
    const reply = await this.client
      .json<T>(pathOf(kind, key), { method: 'DELETE', body })
      .catch(unlessAbsent);
    return reply && (reply.kind === 'Status' ? found : complete(kind, reply));
  }

  /** Resolves if the server says that it is ready, and else throws what it says. */
  async checkReady(signal: AbortSignal): Promise<void> {
    await this.client.text('/readyz', { signal });
  }

  /** Ends every connection, so that calls under way fail at once. */
  close(): void {
    this.client.close();
  }

  async #object<T extends Resource>(kind: Kind<T>, path: string, call: Call): Promise<T> {
    return complete(kind, await this.client.json<T>(path, call).catch(asConflict));
  }
}

function pathOf({ apiVersion, plural }: Kind, { namespace, name }: Partial<Key>, subresource?: string) {
  // In a URL, these would lead to the collection or beyond it.
  if (name !== undefined && /^\.{0,2}$/.test(name)) throw new TenderError('Invalid', `"${name}" is no name`);
  const parts = [...(namespace ? ['namespaces', namespace] : []), plural, name, subresource];
  return [apiPath(apiVersion), ...parts.flatMap((part) => (part ? encodeURIComponent(part) : []))].join('/');
}

function writeQuery({ manager, dryRun }: WriteOptions) {
  return { fieldManager: manager, dryRun: dryRun ? 'All' : undefined };
}

function queryOf({ name, labels, fields }: Selector): Call['query'] {
  const fieldSelector = [name && `metadata.name=${name}`, fields].filter(Boolean).join() || undefined;
  return { fieldSelector, labelSelector: labels };
}

function typed({ apiVersion, kind }: Kind, draft: Draft<unknown>): object {
  const metadata = { ...draft.metadata, namespace: draft.metadata.namespace || undefined };
  return { ...draft, apiVersion, kind, metadata };
}

/** Kubernetes leaves the type off the items of a list, and the namespace off an object that has none. */
function complete<T extends Resource>({ apiVersion, kind }: Kind<T>, object: T): T {
  const { namespace = '' } = object.metadata;
  return { ...object, apiVersion, kind, metadata: { ...object.metadata, namespace } };
}

/** To Kubernetes, a patch that carries another uid is a change to that field. */
function asConflict(error: unknown): never {
  const cause = statusOf(error);
  if (!cause.details?.causes?.some(({ field }) => field === 'metadata.uid')) throw error;
  throw errorOf({ ...cause, code: 409, reason: 'Conflict' });
}

/** A 404 that names no object means that the kind is not served, which says nothing about the object. */
function unlessAbsent(error: unknown): undefined {
  if (!hasReason(error, 'NotFound') || !statusOf(error).details?.name) throw error;
}
