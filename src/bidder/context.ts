import type { Runtime } from '../control/runtime.ts';
import { BIDDER_LABEL } from '../kinds/names.ts';
import type { Bidder } from '../kinds/parties.ts';
import type { Machines } from '../machines/machines.ts';
import type { Party } from '../market/party.ts';
import type { Selector } from '../store/store.ts';
import type { Secrets } from '../vault/vault.ts';

export interface BidderOptions {
  runtime: Runtime;
  object: Bidder;
  party: Party;
  secrets: Secrets;
  machines: Machines;
  /** Where requesters reach this bidder. */
  url: string;
  /** The origin of the GuestControlPlane, which issues its guests' identities. */
  issuer: string;
}

export function selectorOf({ metadata }: Bidder): Selector {
  return { namespace: metadata.namespace, labels: `${BIDDER_LABEL}=${metadata.name}` };
}

/** The metadata of an object that this bidder's controllers, and no other's, act on. */
export function metadataFor({ metadata }: Bidder, name: string) {
  return { namespace: metadata.namespace, name, labels: { [BIDDER_LABEL]: metadata.name } };
}
