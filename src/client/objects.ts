import type { Table } from '../apiserver/table.ts';
import { hasReason, TenderError } from '../host/errors.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import { isFinished } from '../kinds/contract-phase.ts';
import type { Kind, Resource } from '../kinds/kind.ts';
import { API_VERSION, apiPath } from '../kinds/names.ts';
import { type Patch, unlessGone, type WatchEvent } from '../store/store.ts';
import { type Api, errorOf } from './api.ts';

export type KindName = Pick<Kind, 'apiVersion' | 'plural'>;

export interface Query {
  name?: string;
  labels?: string;
  /** A field selector. `name` takes its place. */
  fields?: string;
  allWorkspaces?: boolean;
}

export interface List<T> {
  items: T[];
  metadata: { resourceVersion: string };
}

/** The field selector for contracts that have not finished. */
export const UNFINISHED = 'status.phase!=Released,status.phase!=Failed';

const MANAGER = 'fieldManager=tender';
const AS_TABLE = { accept: 'application/json;as=Table;v=v1;g=meta.k8s.io' };

/** The objects of one kind in one workspace. */
export class Objects<T extends Resource = Resource> {
  readonly #api: Api;
  readonly #kind: KindName;
  readonly #workspace: string;

  constructor(api: Api, kind: KindName, workspace = api.workspace) {
    this.#api = api;
    this.#kind = kind;
    this.#workspace = workspace;
  }

  async get(name: string): Promise<T> {
    // In a URL these would mean the collection, or what is above it.
    if (/^\.{0,2}$/.test(name)) throw new TenderError('Invalid', `"${name}" is not the name of an object`);
    return this.#api.json(this.#item(name));
  }

  find(name: string): Promise<T | undefined> {
    return this.get(name).catch((error: unknown) =>
      hasReason(error, 'NotFound') ? undefined : Promise.reject(error),
    );
  }

  list(query: Query = {}): Promise<List<T>> {
    return this.#api.json(this.#collection(query));
  }

  table(query: Query): Promise<Table> {
    return this.#api.json(this.#collection(query), { headers: AS_TABLE });
  }

  create(body: object): Promise<T> {
    return this.#api.json(`${this.#collection({})}${MANAGER}`, { method: 'POST', body });
  }

  patch(name: string, body: Patch<T>): Promise<T> {
    const headers = { 'content-type': 'application/merge-patch+json' };
    return this.#api.json(`${this.#item(name)}?${MANAGER}`, { method: 'PATCH', headers, body });
  }

  /** Server-side apply. What the body says wins over whoever wrote those fields before. */
  apply(name: string, body: object, { dryRun = false } = {}): Promise<T> {
    const headers = { 'content-type': 'application/apply-patch+yaml' };
    const path = `${this.#item(name)}?${MANAGER}&force=true${dryRun ? '&dryRun=All' : ''}`;
    return this.#api.json(path, { method: 'PATCH', headers, body });
  }

  /** Resolves once the object has gone, which its finalizers may delay. `onWait` sees it meanwhile. */
  async delete(object: T, onWait?: (object: T) => void): Promise<void> {
    const { name, uid } = object.metadata;
    await this.#api
      .json(this.#item(name), { method: 'DELETE', body: { preconditions: { uid } } })
      .catch(unlessGone);
    for await (const state of this.follow(object)) onWait?.(state);
  }

  /** Each state of this very object, beginning with the present one, until it has gone. */
  async *follow({ metadata: { name, uid } }: T, signal?: AbortSignal): AsyncGenerator<T> {
    for (;;) {
      const { items, metadata } = await this.list({ name });
      if (items[0]?.metadata.uid !== uid) return;
      yield items[0];
      for await (const { type, object } of this.watch({ name }, metadata.resourceVersion, { signal })) {
        if (type === 'DELETED') return;
        yield object;
      }
    }
  }

  /** As `follow`, but from the state given, so that the last words of a short-lived object are not missed. */
  async *followFrom(object: T, signal?: AbortSignal): AsyncGenerator<T> {
    const { name, resourceVersion } = object.metadata;
    yield object;
    for await (const event of this.watch({ name }, resourceVersion, { signal })) {
      if (event.type === 'DELETED') return;
      yield event.object;
    }
    yield* this.follow(object, signal);
  }

  /** The changes after `version`. Ends when the caller has to list again, as after a restart of the daemon. */
  async *watch<Shape = T>(
    query: Query,
    version: string,
    { signal, table }: { signal?: AbortSignal; table?: boolean } = {},
  ): AsyncGenerator<WatchEvent<Shape>> {
    const path = `${this.#collection(query)}&watch=true&resourceVersion=${version}`;
    type Line = WatchEvent<Shape> | { type: 'ERROR'; object: unknown };
    try {
      const { values } = await this.#api.lines<Line>(path, { signal, headers: table ? AS_TABLE : {} });
      for await (const line of values) {
        if (line.type === 'ERROR') throw errorOf(line.object);
        yield line;
      }
    } catch (error) {
      signal?.throwIfAborted();
      if (!hasReason(error, 'Expired', 'Disconnected')) throw error;
    }
  }

  #collection({ name, labels, fields, allWorkspaces }: Query): string {
    const search = new URLSearchParams({
      ...(fields && { fieldSelector: fields }),
      ...(name !== undefined && { fieldSelector: `metadata.name=${name}` }),
      ...(labels && { labelSelector: labels }),
    });
    const scope = allWorkspaces ? '' : `/namespaces/${this.#workspace}`;
    return `${apiPath(this.#kind.apiVersion)}${scope}/${this.#kind.plural}?${search}`;
  }

  #item(name: string): string {
    const { apiVersion, plural } = this.#kind;
    return `${apiPath(apiVersion)}/namespaces/${this.#workspace}/${plural}/${encodeURIComponent(name)}`;
  }
}

/** The objects of one of Tender's own kinds. */
export function objectsOf<T extends Resource>(api: Api, plural: string, workspace?: string): Objects<T> {
  return new Objects(api, { apiVersion: API_VERSION, plural }, workspace);
}

export function contractsOf(api: Api, workspace?: string): Objects<ComputeContract> {
  return objectsOf(api, 'computecontracts', workspace);
}

/** The contracts that have not finished, in one workspace or in all. The daemon may have thousands of others. */
export async function liveContracts(api: Api, workspace?: string): Promise<ComputeContract[]> {
  const [contracts, allWorkspaces] = [contractsOf(api, workspace), workspace === undefined];
  const { items } = await contracts
    .list({ allWorkspaces, fields: UNFINISHED })
    // An older daemon cannot select by phase, and must still be stopped.
    .catch((error: unknown) =>
      hasReason(error, 'BadRequest') ? contracts.list({ allWorkspaces }) : Promise.reject(error),
    );
  return items.filter((contract) => !isFinished(contract));
}
