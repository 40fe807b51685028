// What `tender guests` shows, shared by the daemon and the command.
import type { Size } from './quantity.ts';

export interface Sales {
  bidders: Stock[];
  /** The oldest first. */
  items: Sale[];
}

export interface Stock {
  namespace: string;
  name: string;
  did?: string;
  state: 'Selling' | 'Draining' | 'Drained' | 'Down';
  /** With overcommit. No `guests` means no limit on their number. */
  total: Size & { guests?: number };
  used: Size & { guests: number };
  free: Size & { guests?: number };
}

/** A guest that is sold and not gone yet. */
export interface Sale extends Size {
  namespace: string;
  /** Of its Bid and its ComputeVM. */
  name: string;
  bidder: string;
  phase: string;
  /** What its renter calls it. */
  role?: string;
  /** `own`: it is this home that rents it. A `handle` has been seen to lead back to the DID. `invitedAs`: our name for it in `tender invite --for`. */
  renter: { did: string; handle?: string; invitedAs?: string; own: boolean; operators?: string[] };
  backend?: string;
  createdAt: string;
  expiresAt?: string;
}
