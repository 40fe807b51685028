import type { Exposed } from '../../kinds/address.ts';
import { Cluster } from '../../kinds/cluster.ts';
import { ComputeContract } from '../../kinds/compute-contract.ts';
import { isFinished, wantsRelease } from '../../kinds/contract-phase.ts';
import { type AnyInfra, EphemeralInfra, Infra } from '../../kinds/infra.ts';
import type { Kind } from '../../kinds/kind.ts';

/** An object that has a `spec.expose`. */
export type Holder = ComputeContract | AnyInfra | Cluster;
export type Item = NonNullable<Holder['spec']['expose']>[number];

export const HOLDERS: Kind<Holder>[] = [ComputeContract, Infra, EphemeralInfra, Cluster];

export const isContract = (holder: Holder): holder is ComputeContract => holder.kind === ComputeContract.kind;
export const isCluster = (holder: Holder): holder is Cluster => holder.kind === Cluster.kind;

/** Whether it will never have anything to reach again. */
export function isOver(holder: Holder): boolean {
  if (isContract(holder)) return isFinished(holder) || wantsRelease(holder);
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
