// What the console's pages and the daemon say to each other. Types only, so that a page bundles none of the daemon.
//
// Every path is under `ConsoleApi`, and is about the caller's one workspace. Bodies are JSON. An error is a `Failure`.
// The page of `tender ui` is opened at `/#key=KEY`: it keeps that in localStorage, and adds `?key=KEY` to every call
// and WebSocket, since a browser gives the cookie to every port of the host. A gateway's page has no key.
import type { Address, Exposed } from './address.ts';
import type { Cluster } from './cluster.ts';
import type { ComputeContract, ContractSpecInput } from './compute-contract.ts';
import type { EphemeralInfra, Infra } from './infra.ts';
import type { Grant } from './local-api.ts';
import type { Node, NodeClaim } from './node.ts';
import type { Sales } from './sales.ts';
import type { Account } from './why.ts';

export type ConsoleApi = '/console/v1';

type Nothing = Record<string, never>;

export interface Routes {
  /** The one route that answers a stranger too. All others give 401. */
  'GET /session': { reply: Session };

  'GET /objects/:plural': { reply: { items: Objects[Plural][] } };
  'GET /objects/:plural/:name': { reply: Objects[Plural] };
  /** Of the four kinds that can be applied. With `?uid=`, only that very object. A deleted contract is released. */
  'DELETE /objects/:plural/:name': { reply: Nothing };
  /** The object's own account, then those of the objects that it leads to. */
  'GET /objects/:plural/:name/why': { reply: { items: Account[] } };
  /** Faults in the text are a reply, not a failure. With any fault, nothing is stored. */
  'POST /apply': { body: { yaml: string; dryRun?: boolean }; reply: Applied };

  /** Answers at once. The machine is held until it is released or expires. Default name: a random one. */
  'POST /contracts': { body: { name?: string; spec: ContractSpecInput }; reply: ComputeContract };
  /** Answers at once. With `?uid=`, only that very contract. With `?force=true` it is abandoned. */
  'POST /contracts/:name/release': { reply: ComputeContract };
  /** Answers at once: `status.extension` gets the bidder's answer. `ttlSeconds` counts from now. Takes `?uid=` too. */
  'POST /contracts/:name/extend': { body: { ttlSeconds: number }; reply: ComputeContract };
  /** Fails with `NoRecords` until the request is published. */
  'GET /contracts/:name/chain': { reply: Chain };

  /** It is made running. */
  'POST /clusters': { body: { name: string; spec?: Partial<Cluster['spec']> }; reply: Cluster };
  'PATCH /clusters/:name': { body: { running: boolean }; reply: Cluster };
  /** Cheap enough to ask for every two seconds. */
  'GET /clusters/:name/history': { reply: History };
  'GET /clusters/:name/kubeconfigs': { reply: { items: ListedGrant[] } };
  /** `kubeconfig` is the text of the file. Default: 8 hours. */
  'POST /clusters/:name/kubeconfigs': {
    body: { ttlSeconds?: number };
    reply: Grant & { kubeconfig: string };
  };
  'DELETE /clusters/:name/kubeconfigs/:id': { reply: Nothing };

  'GET /addresses': { reply: { items: Address[] } };
  /** Fails with `NoGateway` if nothing could serve it. */
  'POST /addresses': { body: Exposed; reply: Address };
  'POST /addresses/remove': { body: Exposed; reply: Nothing };

  /** The ssh keys that the account claims in its repo. */
  'GET /keys': { reply: { items: ClaimedKey[] } };
  /** `key` is a line of a `.pub` file. */
  'POST /keys': { body: { key: string; name?: string }; reply: ClaimedKey };
  'DELETE /keys/:id': { reply: Nothing };

  // For the home's owner only, and about every workspace.
  'GET /sales': { reply: Sales };
  /** Answers at once. The guest then leaves the sales. */
  'POST /sales/:namespace/:name/evict': { reply: Nothing };
  'PATCH /bidders/:namespace/:name': { body: { drained: boolean }; reply: Nothing };
  /** Times are ISO 8601. It reads signed records, so it can take many seconds. */
  'POST /usage': { body: { since?: string; until?: string; by?: 'day' | 'month' }; reply: Usage };
}

/** One that was made through XRPC may never expire. */
export type ListedGrant = Omit<Grant, 'expiresAt'> & Partial<Grant>;

/** Kubernetes' Status. `details.next` says what a person can do about it. */
export interface Failure {
  kind: 'Status';
  code: number;
  reason: string;
  message: string;
  details: { next?: string };
}

export type Session = {
  mode: 'local' | 'gateway';
  version: string;
  gateway?: { url: string; did: string };
} & ({ signedIn: false } | ({ signedIn: true } & Identity));

export interface Identity {
  /** Absent while a home's Requester has not started. */
  did?: string;
  handle?: string;
  workspace: string;
  /** Whether this is the home's owner, and the home has a Bidder. */
  seller: boolean;
  /** A member's. */
  quotas: Quota[];
  /** Where `ssh USER@HOST -p PORT` rents a machine, if anywhere. */
  ssh?: { user: string; host: string; port: number };
}

export interface Quota {
  /** Such as `machines`, `cpus`, `mem` or `clusters`. */
  name: string;
  unit: 'count' | 'bytes';
  used: number;
  limit: number;
}

/** What can be read and followed. None has `managedFields`. */
export interface Objects {
  computecontracts: ComputeContract;
  infras: Infra;
  ephemeralinfras: EphemeralInfra;
  clusters: Cluster;
  nodes: Node;
  nodeclaims: NodeClaim;
}
export type Plural = keyof Objects;

/**
 * From the WebSocket `/live?kinds=computecontracts,clusters,sales`, as JSON text. The page sends nothing.
 * Each kind begins with a `list`, and a later one replaces all that is known. `sales` is for the owner.
 */
export type LiveMessage =
  | { [P in Plural]: { type: 'list'; kind: P; items: Objects[P][] } }[Plural]
  | { [P in Plural]: { type: 'changes'; kind: P; changed: Objects[P][]; deletedUids: string[] } }[Plural]
  | { type: 'sales'; sales: Sales };

/** Why the daemon closes a WebSocket. After any other code, ask for `/session` and connect again. */
export interface CloseCodes {
  signedOut: 4401;
  /** The daemon of `tender ui` stops, and the page needs a new link. A gateway just hangs up, and comes back. */
  stopping: 4503;
}

/**
 * On the WebSocket `/contracts/:name/terminal?cols=80&rows=24&uid=UID`, binary frames are the terminal's bytes, up to
 * 1 MiB each, and text frames are these. The page sends `ack` for bytes that it has drawn: output pauses while
 * 256 KiB are not acknowledged.
 */
export type TerminalRequest = { type: 'resize'; cols: number; rows: number } | { type: 'ack'; bytes: number };
/** The socket closes after `exit` or `error`. */
export type TerminalMessage =
  | { type: 'ready' }
  | { type: 'exit'; code?: number; signal?: string }
  | { type: 'error'; reason: string; message: string; next?: string };

export interface Chain {
  ok: boolean;
  /** In the order of the protocol. `checked` says what held, such as `signature`. */
  records: { uri: string; cid: string; value: unknown; ok: boolean; checked: string[]; problem?: string }[];
  /** What is wrong with the chain as a whole. */
  problems: string[];
}

export interface Remark {
  /** From 1. */
  line?: number;
  field?: string;
  message: string;
  hint?: string;
}

export interface Applied {
  results: { kind: string; name: string; change: 'created' | 'configured' | 'unchanged' }[];
  warnings: Remark[];
  faults: Remark[];
}

/** One sample for each change, the oldest first. Each holds until the next. Times are milliseconds since 1970. */
export interface History {
  now: number;
  /** `nodes` have joined, and `starting` are on their way. */
  samples: { at: number; nodes: number; starting: number; pending: number }[];
}

export interface ClaimedKey {
  id: string;
  name?: string;
  /** Such as `ssh-ed25519`. */
  type: string;
  /** As `ssh-keygen -l` prints it. */
  fingerprint: string;
  createdAt?: string;
}

type Figures = Record<'rentals' | 'running' | 'hours' | 'cpuHours' | 'memGibHours' | 'diskGibHours', number>;

/** As `tender usage -o json` prints it. */
export interface Usage {
  since?: string;
  until: string;
  complete: boolean;
  accounts: {
    side: 'rented' | 'sold';
    name: string;
    did?: string;
    rows: (Figures & { period?: string; peer: string })[];
    total: Figures;
    problems: { peer?: string; message: string }[];
  }[];
}
