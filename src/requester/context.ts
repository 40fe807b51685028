import type { Streams } from '../atproto/streams/streams.ts';
import type { Runtime } from '../control/runtime.ts';
import type { Requester } from '../kinds/parties.ts';
import type { Party } from '../market/party.ts';
import type { IrohDialer } from '../net/iroh/dialer.ts';
import type { Secrets } from '../vault/vault.ts';

export interface RequesterOptions {
  runtime: Runtime;
  /** Where every replica runs this Requester: the runtime in which only one of them moves its contracts on. */
  leading?: Runtime;
  object: Requester;
  party: Party;
  secrets: Secrets;
  /** Where bidders reach this requester. */
  url: string;
  relayUrls: string[];
  /** There if `spec.iroh` is set. */
  iroh?: IrohDialer;
  streams?: Streams;
  /** Says that the instance's status has changed. */
  changed?(): void;
}
