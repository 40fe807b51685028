// What `tender why` and the console show of an object.
import type { Reading } from './clocks.ts';
import type { ScalerState } from './cluster.ts';
import type { BidderAnswer, Progress } from './compute-contract.ts';
import type { Event } from './event.ts';
import type { EntryStatus } from './infra.ts';
import type { BackendStatus } from './parties.ts';

/** What one object has to say about its state. */
export interface Account {
  kind: string;
  name: string;
  /** How many links lead to it from the object that was asked about. */
  depth: number;
  phase?: string;
  reason?: string;
  message?: string;
  next?: string;
  /** The finalizers that hold it, if it is being deleted. */
  deleting?: string[];
  /** When each step of a rental was done. */
  timeline?: Record<string, string>;
  /** When a held machine ends, and what may move that. */
  ends?: string;
  bids?: BidderAnswer[];
  entries?: EntryStatus[];
  /** Of a cluster: the pods that wait, and what holds back the renting of nodes. */
  scaler?: Pick<ScalerState, 'waiting' | 'notices' | 'backoffUntil' | 'denials'>;
  warnings?: string[];
  sandbox?: Progress['sandbox'];
  backends?: BackendStatus[];
  /** Of a Bidder. */
  drained?: boolean;
  /** Those of our PDS and of the other party that differ from ours enough to matter. */
  clocks?: Reading[];
  /** Why no replica acts on it, if none does. */
  unattended?: string;
  events: Pick<Event, 'reason' | 'message' | 'count' | 'lastTimestamp'>[];
}
