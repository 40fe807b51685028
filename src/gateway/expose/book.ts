import { setMaxListeners } from 'node:events';
import type { Duplex } from 'node:stream';
import { Cache } from '../../control/cache.ts';
import { TenderError } from '../../host/errors.ts';
import { ComputeContract } from '../../kinds/compute-contract.ts';
import { UNARCHIVED } from '../../store/store.ts';
import type { Premises } from '../context.ts';
import { isCluster, isContract, WRITABLE } from '../writable.ts';
import { exposedOf, type Holder, type Item, itemsOf } from './declared.ts';
import { labelOf } from './names.ts';

export interface Destination {
  workspace: string;
  /** Aborts once the address has gone. */
  gone: AbortSignal;
  dial(): Promise<Duplex>;
}

type Lent = Pick<Premises, 'runtime' | 'requesterOf' | 'dialService'>;

/** Where each address leads, in every workspace. It is derived from the objects, so nothing else is stored. */
export class AddressBook {
  readonly #premises: Lent;
  readonly #caches: Cache<Holder>[];
  readonly #entries = new Map<string, { holder: Holder; item: Item; end: AbortController }>();

  constructor(premises: Lent) {
    this.#premises = premises;
    this.#caches = WRITABLE.map((kind) => new Cache(premises.runtime, kind, UNARCHIVED));
    for (const cache of this.#caches) cache.listen((_, now, before) => this.#update(now, before));
  }

  async start(): Promise<void> {
    await Promise.all(this.#caches.map((cache) => cache.start()));
  }

  stop(): void {
    for (const cache of this.#caches) cache.stop();
    for (const { end } of this.#entries.values()) end.abort();
  }

  find(label: string): Destination | undefined {
    const entry = this.#entries.get(label);
    if (!entry) return undefined;
    const { holder, item, end } = entry;
    return { workspace: holder.metadata.namespace, gone: end.signal, dial: () => this.#dial(holder, item) };
  }

  #update(now: Holder | undefined, before: Holder | undefined): void {
    const present = labelled(now);
    for (const label of labelled(before).keys()) {
      if (present.has(label)) continue;
      this.#entries.get(label)?.end.abort();
      this.#entries.delete(label);
    }
    for (const [label, declared] of present) {
      const end = this.#entries.get(label)?.end ?? new AbortController();
      setMaxListeners(0, end.signal);
      this.#entries.set(label, { ...declared, end });
    }
  }

  async #dial(holder: Holder, item: Item): Promise<Duplex> {
    if (isCluster(holder) && 'service' in item) {
      const { service: name, namespace = 'default', port } = item;
      return this.#premises.dialService(holder.metadata, { namespace, name }, port);
    }
    const contract = this.#contractOf(holder, item);
    if (contract?.status.phase !== 'Held') throw new TenderError('NotHeld', 'there is no machine');
    return (await this.#premises.requesterOf(holder.metadata.namespace)).dial(contract, item.port);
  }

  #contractOf(holder: Holder, item: Item): ComputeContract | undefined {
    if (isContract(holder)) return holder;
    if (isCluster(holder) || !('contract' in item)) return undefined;
    const name = holder.status.contracts?.find((entry) => entry.name === item.contract)?.computeContract;
    const contracts = this.#caches[WRITABLE.indexOf(ComputeContract)];
    const contract = name ? contracts?.get({ namespace: holder.metadata.namespace, name }) : undefined;
    return contract && isContract(contract) ? contract : undefined;
  }
}

function labelled(holder: Holder | undefined): Map<string, { holder: Holder; item: Item }> {
  if (!holder) return new Map();
  return new Map(
    itemsOf(holder).map((item) => [labelOf(holder.metadata, exposedOf(holder, item)), { holder, item }]),
  );
}
