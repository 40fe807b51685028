import type { Streams } from '../atproto/streams/streams.ts';
import type { Runtime } from '../control/runtime.ts';
import type { Requester } from '../kinds/parties.ts';
import type { Party } from '../market/party.ts';
import type { IrohDialer } from '../net/iroh/dialer.ts';
import type { Secrets } from '../vault/vault.ts';

export interface RequesterOptions {
  runtime: Runtime;
  object: Requester;
  party: Party;
  secrets: Secrets;
  /** Where bidders reach this requester. */
  url: string;
  /** Says that what it adds to its status has changed. */
  changed?(): void;
  relayUrls: string[];
  /** There if `spec.iroh` is set. */
  iroh?: IrohDialer;
  streams?: Streams;
  /** Says that the instance's status has changed. */
  changed?(): void;
}
