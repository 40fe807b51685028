import type { DrainReason } from '../../kinds/node.ts';
import type {
  DaemonSet,
  PersistentVolumeClaim,
  Pod,
  PodDisruptionBudget,
  TenantNode,
} from '../kubernetes.ts';
import type { Size } from './sizes.ts';

export interface RentedNode {
  name: string;
  size: Size;
  state: 'Coming' | 'Joined' | 'Leaving';
  /** The cluster's own object, once the node has registered. */
  node?: TenantNode;
  /** Since when every decision has listed it as `idle`. */
  idleSince?: number;
  /** Why its pods are being moved, if they are. */
  draining?: DrainReason;
  /** When its contract ends. */
  expiresAt?: number;
  /** When a drain of it was last backed out, for protected work or a budget that allowed nothing. */
  drainFailedAt?: number;
}

/** The largest guest of a bidder that can be used now. */
export interface Offer extends Size {
  did: string;
}

/** By pod uid, the time until which nothing is rented or kept for a pod that an empty node did not get. */
export type Refusals = Record<string, number>;

export interface Observed {
  now: number;
  pods: readonly Pod[];
  daemonSets: readonly DaemonSet[];
  /** If unknown, a pod's volumes are left for the scheduler to judge. */
  volumeClaims?: readonly PersistentVolumeClaim[];
  budgets?: readonly PodDisruptionBudget[];
  nodes: readonly RentedNode[];
  offers: readonly Offer[];
  maxNodes: number;
  idleHoldMs: number;
  backoffUntil?: number;
  /** From the last decision. */
  refused?: Refusals;
}

export interface Why {
  reason: string;
  message: string;
  next?: string;
  /** The node that it waits for. */
  node?: string;
  /** Whether renting cannot help, so that someone has to act. */
  hopeless: boolean;
}

export interface Waiting extends Why {
  pod: Pod;
}

export interface Decision {
  /** `bidders` are those that offer the size, and `pods` are `namespace/name`. */
  rent: { size: Size; bidders: string[]; pods: string[] }[];
  /** The idle nodes whose hold is over. */
  release: string[];
  /** Every node that should be draining now. One that is no longer listed is uncordoned and kept. */
  drain: { name: string; reason: DrainReason }[];
  /** Store `idleSince` for these if they have none, and clear it for all others. */
  idle: string[];
  /** Store this before releasing anything, and pass it to the next decision. */
  refused: Refusals;
  waiting: Waiting[];
  /** Milliseconds after which time alone changes the decision. */
  after?: number;
}
