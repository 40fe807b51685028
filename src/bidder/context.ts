import { parseAtUri, type StrongRef } from '../atproto/records.ts';
import type { Streams } from '../atproto/streams/streams.ts';
import type { Runtime } from '../control/runtime.ts';
import { BIDDER_LABEL, MACHINE_BACKENDS } from '../kinds/names.ts';
import type { Bidder } from '../kinds/parties.ts';
import type { Backend } from '../machines/backend.ts';
import type { Party } from '../market/party.ts';
import { bidUris } from '../market/uris.ts';
import type { Selector } from '../store/store.ts';
import type { Secrets } from '../vault/vault.ts';

export interface BidderOptions {
  runtime: Runtime;
  object: Bidder;
  party: Party;
  secrets: Secrets;
  /** All that the daemon has, since a machine may be running on one that the bidder no longer sells. */
  backends: Backend[];
  /** In bytes, where the guests' disks are. */
  freeDisk(): number;
  /** Says that the instance's status has changed. */
  changed?(): void;
  /** Where requesters reach this bidder. */
  url: string;
  /** The iroh ticket at which they reach it too. */
  ticket?: string;
  streams?: Streams;
  /** The origin of the GuestControlPlane, which issues its guests' identities. */
  issuer: string;
}

/** The backends that the bidder sells, in its order of preference. */
export function backendsOnSale({ object, backends }: Pick<BidderOptions, 'object' | 'backends'>): Backend[] {
  const { backends: forMachines = MACHINE_BACKENDS, sandboxes } = object.spec;
  const names = [...forMachines, ...(sandboxes === 'None' ? [] : ['deno'])];
  return names.flatMap((name) => backends.filter((backend) => backend.name === name));
}

export function backendOfKind(
  { backends }: Pick<BidderOptions, 'backends'>,
  kind: string,
): Backend | undefined {
  return backends.find(({ machines }) => machines.kind.kind === kind);
}

export function selectorOf({ metadata }: Bidder): Selector {
  return { namespace: metadata.namespace, labels: `${BIDDER_LABEL}=${metadata.name}` };
}

/** The metadata of an object that this bidder's controllers, and no other's, act on. */
export function metadataFor({ metadata }: Bidder, name: string) {
  return { namespace: metadata.namespace, name, labels: { [BIDDER_LABEL]: metadata.name } };
}

/** A Bid is named by the key of its bid record, so every word about one request finds the same object. */
export function bidMetadata({ party, object }: Pick<BidderOptions, 'party' | 'object'>, rfp: StrongRef) {
  return metadataFor(object, parseAtUri(bidUris(party.did, rfp).bid).rkey);
}
