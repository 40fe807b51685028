import type { DrainReason } from '../../kinds/node.ts';
import type { Size } from '../../kinds/quantity.ts';
import type {
  DaemonSet,
  Labels,
  PersistentVolumeClaim,
  Pod,
  PodDisruptionBudget,
  Taint,
  TenantNode,
} from '../kubernetes.ts';

export interface RentedNode {
  name: string;
  size: Size;
  state: 'Coming' | 'Joined' | 'Leaving';
  /** The cluster's own object, once the node has registered. */
  node?: TenantNode;
  /** Since when every decision has listed it as `idle`. */
  idleSince?: number;
  /** The same for `underused`, and for `drain`. */
  underusedSince?: number;
  drainingSince?: number;
  /** Why its pods are being moved, if they are. */
  draining?: DrainReason;
  /** When it was asked for, and when its contract ends. */
  rentedAt?: number;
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

/** What the Cluster asks for. */
export interface Settings {
  minNodes?: number;
  maxNodes: number;
  maxCpus?: number;
  maxMem?: number;
  /** If there are any, only these sizes and these bidders will do. */
  sizes?: readonly Size[];
  bidders?: readonly string[];
  denied?: readonly string[];
  labels?: Labels;
  taints?: readonly Taint[];
  idleHoldMs: number;
  replaceBeforeMs?: number;
  /** A node is drained once its pods have requested `below` this share of it for `afterMs`. Absent if none is. */
  consolidation?: { below: number; afterMs: number };
  maxDraining?: number;
}

export interface Observed extends Settings {
  now: number;
  pods: readonly Pod[];
  daemonSets: readonly DaemonSet[];
  /** If unknown, a pod's volumes are left for the scheduler to judge. */
  volumeClaims?: readonly PersistentVolumeClaim[];
  budgets?: readonly PodDisruptionBudget[];
  /** In the order in which they were rented. */
  nodes: readonly RentedNode[];
  offers: readonly Offer[];
  /** Why the offers could not be read. Nothing is rented then, but idle and ended nodes must still go. */
  marketProblem?: Pick<Why, 'message' | 'next'>;
  backoffUntil?: number;
  /** When a decision last began to drain an underused node. */
  consolidatedAt?: number;
  /** These two are from the last decision. */
  refused?: Refusals;
  pausedUntil?: number;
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
  /** The nodes that the cluster could do without. Store `underusedSince` in the same way. */
  underused: string[];
  /** Until when no underused node is drained. */
  pausedUntil?: number;
  /** Store this before releasing anything, and pass it to the next decision. */
  refused: Refusals;
  waiting: Waiting[];
  /** Why nodes that should come or go do not. */
  notices: Why[];
  /** Milliseconds after which time alone changes the decision. */
  after?: number;
}
