import type { Exposed } from '../../kinds/address.ts';
import { isUnwanted } from '../../kinds/contract-phase.ts';
import { isCluster, isContract, type Writable } from '../writable.ts';

/** An object that has a `spec.expose`. */
export type Holder = Writable;
export type Item = NonNullable<Holder['spec']['expose']>[number];

/** Whether it will never have anything to reach again. */
export function isOver(holder: Holder): boolean {
  if (isContract(holder)) return isUnwanted(holder);
  return !!holder.metadata.deletionTimestamp || 'endedAt' in holder.status;
}

/** The items that have an address now. */
export function itemsOf(holder: Holder): Item[] {
  if (isOver(holder)) return [];
  if (isContract(holder) || isCluster(holder)) return holder.spec.expose ?? [];
  const { contracts, expose = [] } = holder.spec;
  return expose.filter(({ contract }) => contracts.some(({ name }) => name === contract));
}

/** An item as a caller names it, in one spelling. */
export function exposedOf({ metadata: { name } }: Holder, item: Item): Exposed {
  const { port } = item;
  if ('contract' in item) return { target: `${name}/${item.contract}`, port };
  if (!('service' in item)) return { target: name, port };
  const { service, namespace = 'default' } = item;
  return {
    target: `cluster/${name}`,
    service: namespace === 'default' ? service : `${service}.${namespace}`,
    port,
  };
}
