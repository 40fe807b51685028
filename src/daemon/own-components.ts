import type { Instance } from '../components/service.ts';
import type { Supervisor } from '../components/supervisor.ts';
import type { Runtime } from '../control/runtime.ts';
import { TenderError } from '../host/errors.ts';
import { shortHash } from '../host/hash.ts';
import type { Home } from '../host/home.ts';
import type { Component } from '../kinds/component.ts';
import type { Key } from '../kinds/kind.ts';
import { GROUP, isParked, PARKED_ANNOTATION } from '../kinds/names.ts';
import { isJsonObject, mergePatch } from '../store/json.ts';
import type { Vault } from '../vault/vault.ts';
import type { Components } from './components.ts';
import type { Ports } from './ports.ts';

/** What the components of a profile are made with. */
export interface MarketParts {
  runtime: Runtime;
  vault: Vault;
  components: Components;
  home: Home;
  own: OwnComponents;
  ports: Ports;
}

const WRITE = { manager: `${GROUP}/local-market` };
/** A digest of the fields that a profile last set. While it stands, a person's changes to them are left alone. */
const WIRING_ANNOTATION = `tender.${GROUP}/wiring`;

/** Makes, changes, parks and wakes the components of the profiles. */
export class OwnComponents {
  readonly #store: Runtime['store'];

  constructor({ store }: Runtime) {
    this.#store = store;
  }

  /** Makes it if it is missing, and wakes it if it is parked. Resolves once it has started, or failed to. */
  async ensure<T extends Component, I extends Instance>(
    supervisor: Supervisor<T, I>,
    key: Key,
    spec: object,
  ): Promise<void> {
    const found = await this.#store.get(supervisor.service.kind, key);
    if (found && isParked(found)) return this.#patch(supervisor, key, { suspend: null }, WOKEN);
    await supervisor.settled(found ?? (await this.#create(supervisor, key, spec)));
  }

  /**
   * As `ensure`, and sets the fields of `wiring` whenever it differs from the last. Those that are undefined are removed.
   * `defaults` count only for a new one, and `changes` always.
   */
  async wire<T extends Component, I extends Instance>(
    supervisor: Supervisor<T, I>,
    key: Key,
    wiring: object,
    { defaults = {}, changes = {} }: { defaults?: object; changes?: object } = {},
  ): Promise<void> {
    const digest = { [WIRING_ANNOTATION]: shortHash(JSON.stringify(wiring), 16) };
    const found = await this.#store.get(supervisor.service.kind, key);
    if (!found) {
      const spec = mergePatch(mergePatch(defaults, wiring), changes) as object;
      return void (await supervisor.settled(await this.#create(supervisor, key, spec, digest)));
    }
    const isWired = found.metadata.annotations?.[WIRING_ANNOTATION] === digest[WIRING_ANNOTATION];
    const spec = { ...(!isWired && removing(wiring)), ...changes, ...(isParked(found) && { suspend: null }) };
    if (isWired && Object.keys(spec).length === 0) return void (await supervisor.settled(found));
    await this.#patch(supervisor, key, spec, { ...digest, ...WOKEN });
  }

  change<T extends Component, I extends Instance>(
    supervisor: Supervisor<T, I>,
    key: Key,
    spec: object,
  ): Promise<void> {
    return this.#patch(supervisor, key, spec, {});
  }

  /** Stops it, and keeps its spec, port and data. One that a person has suspended is not marked, and so is never woken. */
  async park<T extends Component, I extends Instance>(
    supervisor: Supervisor<T, I>,
    object: T,
  ): Promise<void> {
    if (object.spec.suspend) return;
    await this.#patch(supervisor, object.metadata, { suspend: true }, { [PARKED_ANNOTATION]: 'true' });
    await supervisor.until(object, ({ phase }) => phase === 'Suspended');
  }

  async remove<T extends Component, I extends Instance>(
    supervisor: Supervisor<T, I>,
    object: T,
  ): Promise<void> {
    await this.#store.delete(supervisor.service.kind, object.metadata);
    await supervisor.removed(object);
  }

  async urlOf<T extends Component, I extends Instance>(
    { service: { kind } }: Supervisor<T, I>,
    key: Key,
  ): Promise<string> {
    const { status } = (await this.#store.get(kind, key)) ?? {};
    if (status?.endpoint) return status.endpoint;
    const name = `${kind.kind.toLowerCase()}/${key.name}`;
    throw new TenderError('NotReady', `${name} is not running: ${status?.message ?? status?.phase}`, {
      next: status?.next ?? `tender why ${name}`,
    });
  }

  #create<T extends Component, I extends Instance>(
    { service: { kind, finalizer } }: Supervisor<T, I>,
    { namespace, name }: Key,
    spec: object,
    annotations?: Record<string, string>,
  ): Promise<T> {
    const metadata = { namespace, name, annotations, finalizers: finalizer ? [finalizer] : undefined };
    const draft = { metadata, spec };
    return this.#store.create(kind, draft, WRITE);
  }

  async #patch<T extends Component, I extends Instance>(
    supervisor: Supervisor<T, I>,
    key: Key,
    spec: object,
    annotations: Record<string, string | null>,
  ): Promise<void> {
    const patch = { spec, ...(Object.keys(annotations).length > 0 && { metadata: { annotations } }) };
    await supervisor.settled(await this.#store.patch(supervisor.service.kind, key, patch as never, WRITE));
  }
}

const WOKEN = { [PARKED_ANNOTATION]: null };

/** The merge patch that also removes the fields which are undefined. */
function removing(fields: object): object {
  return Object.fromEntries(
    Object.entries(fields).map(([name, value]) => [
      name,
      isJsonObject(value) ? removing(value) : (value ?? null),
    ]),
  );
}
