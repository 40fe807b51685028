import { shortHash } from '../host/hash.ts';
import { GROUP } from '../kinds/names.ts';

/** The name of the ComputeContract of an entry. */
export function contractNameOf(kind: string, parent: string, entry: string): string {
  const whole = `${kind === 'EphemeralInfra' ? 'einfra' : 'infra'}-${parent}-${entry}`;
  return whole.length <= 253 ? whole : `${whole.slice(0, 240).replace(/\.$/, '')}-${shortHash(whole, 12)}`;
}

export const INFRA_FINALIZER = `infra.${GROUP}/release`;
/** Only on an object that has, or had, `spec.record`. */
export const RECORD_FINALIZER = `infra.${GROUP}/record`;

/** On a cluster's Node records, its claims and its Infra. */
export const CLUSTER_LABEL = `infra.${GROUP}/cluster`;

/** On the contract of an entry, for people to select by. Tender itself goes by the owner's UID. */
export const KIND_LABEL = `infra.${GROUP}/kind`;
export const NAME_LABEL = `infra.${GROUP}/name`;
export const ENTRY_LABEL = `infra.${GROUP}/contract`;
