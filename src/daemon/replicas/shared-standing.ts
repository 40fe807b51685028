import { Cache } from '../../control/cache.ts';
import type { Runtime } from '../../control/runtime.ts';
import { TenderError } from '../../host/errors.ts';
import { ConfigMap } from '../../kinds/built-in.ts';
import type { Key } from '../../kinds/kind.ts';
import { GROUP, MARKET_CONFIG_MAP as NAME } from '../../kinds/names.ts';
import { retryOnConflict } from '../../store/store.ts';
import { parseStanding, type Standing, type StandingRecord } from '../market-file.ts';
import type { VaultIds } from '../open-vault.ts';

const WRITE = { manager: `${GROUP}/replicas` };

/**
 * The market that all replicas are in, kept in a ConfigMap. Beside the standing, `host` names the replica that runs its
 * servers and bidders, if it has any. `vault` is the id of the vault that they share, or else `secrets` names the replica
 * whose home holds it.
 */
export class SharedStanding implements StandingRecord {
  readonly #runtime: Runtime;
  readonly #key: Key;
  readonly #replica: string;
  readonly #cache: Cache<ConfigMap>;
  #map: ConfigMap | undefined;
  current: Standing;

  /** `own` is the home's, which counts if this replica is the first. */
  constructor(runtime: Runtime, namespace: string, replica: string, own: Standing) {
    this.#runtime = runtime;
    this.#key = { namespace, name: NAME };
    this.#replica = replica;
    this.#cache = new Cache(runtime, ConfigMap, this.#key);
    this.current = own;
  }

  get host(): string | undefined {
    return this.#map?.data?.host;
  }

  get elsewhere(): string | undefined {
    return this.host === this.#replica ? undefined : this.host;
  }

  async start({ now: vault, before }: VaultIds): Promise<void> {
    const { store } = this.#runtime;
    const secrets = vault ? undefined : this.#replica;
    await retryOnConflict(async () => {
      const found = await store.get(ConfigMap, this.#key);
      const data = { ...this.#dataOf(this.current), secrets, vault };
      this.#adopt(found ?? (await store.create(ConfigMap, { metadata: this.#key, data }, WRITE)));
      const { secrets: keeper, vault: shared } = this.#map?.data ?? {};
      if (keeper === secrets && shared === vault) return;
      // With other secrets it would lead under other keys, and could release nothing that the others had rented.
      const hasMovedThem = keeper ? keeper === this.#replica : shared ? shared === before : !!vault;
      if (!hasMovedThem) throw otherVault(keeper, vault);
      await this.#update({ secrets, vault });
    });
    this.#cache.listen((_, now) => {
      // The watch may lag behind our own write.
      if (now && revisionOf(now) >= revisionOf(this.#map)) this.#adopt(now);
    });
    await this.#cache.start();
  }

  stop(): void {
    this.#cache.stop();
  }

  write(next: Standing): Promise<void> {
    return this.#update(this.#dataOf(next));
  }

  async #update(changes: ConfigMap['data']): Promise<void> {
    if (!this.#map) throw new Error('the market has not been read');
    const data = { ...this.#map.data, ...changes, revision: String(revisionOf(this.#map) + 1) };
    this.#adopt(await this.#runtime.store.update(ConfigMap, { ...this.#map, data }, WRITE));
  }

  #dataOf(standing: Standing): ConfigMap['data'] {
    const onlyRents = standing.profiles.every((profile) => profile === 'requester');
    return { standing: JSON.stringify(standing), host: onlyRents ? undefined : this.#replica };
  }

  #adopt(map: ConfigMap): void {
    this.current = parseStanding(map.data?.standing ?? '', `configmap/${NAME}`);
    this.#map = map;
  }
}

function revisionOf(map: ConfigMap | undefined): number {
  return Number(map?.data?.revision ?? 0);
}

function otherVault(keeper: string | undefined, ours: string | undefined): TenderError {
  const message = keeper
    ? `this API server's secrets are in the home of the replica ${keeper}, where no other can read them`
    : `this API server's secrets are in a Vault, and this home uses ${ours ? 'another server or prefix' : 'its own'}`;
  const where = keeper ? `on ${keeper}, and then here` : 'with the same address and prefix as the others';
  return new TenderError('VaultNotShared', message, { next: `Run "tender up --vault URL" ${where}.` });
}
