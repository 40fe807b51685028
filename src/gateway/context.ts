import type { Duplex } from 'node:stream';
import type { Directory } from '../atproto/directory.ts';
import type { Identity } from '../atproto/identify.ts';
import type { Repos } from '../atproto/repos.ts';
import type { Runtime } from '../control/runtime.ts';
import type { GatewayAPI } from '../kinds/gateway.ts';
import type { Key } from '../kinds/kind.ts';
import type { Http } from '../net/http.ts';
import type { Site } from '../net/listen.ts';
import type { RequesterInstance } from '../requester/requester.ts';
import type { Vault } from '../vault/vault.ts';
import type { ConfinedStore } from './confine/store.ts';

/** What the daemon lends to a gateway and to the console. */
export interface Premises {
  runtime: Runtime;
  vault: Vault;
  /** The daemon's own API, which allows everything. No caller's path may reach it unchecked. */
  api: Site;
  /** Throws, saying why, if it does not run. */
  requesterOf(workspace: string): Promise<RequesterInstance>;
  /** A stream to a ready pod of a cluster's Service. */
  dialService(cluster: Key, service: Key, port: number): Promise<Duplex>;
}

/** An account that has signed in at a gateway, and is admitted. */
export interface Member extends Identity {
  workspace: string;
  /** Confined to the workspace, and held to the quotas. Every write for the member goes through it. */
  store: ConfinedStore;
  /** Aborts once the member is revoked or no longer admitted, or the gateway stops. */
  gone: AbortSignal;
}

/** Each lookup throws `NotAdmitted`, `SignInNeeded` or `IdentityRevoked` unless there is such a member. */
export interface Members {
  of(did: string): Promise<Member>;
  ofWorkspace(workspace: string): Promise<Member>;
  /** Takes a DID too. */
  ofHandle(handle: string): Promise<Member>;
  /** Ends its sign-ins and connections, and releases all that it has. It may sign in again. */
  revoke(did: string): Promise<void>;
}

export interface Gateway extends Premises {
  /** The latest: quotas and the list of the revoked change with no restart. */
  readonly object: GatewayAPI;
  /** The public origin. */
  url: string;
  /** Its did:web, the audience of service tokens. */
  did: string;
  /** Whom to trust for its certificate, as PEM, if the public authorities may not do. */
  ca?: string;
  members: Members;
  network: { http: Http; directory: Directory; repos: Repos };
  /** Aborts when the gateway stops. */
  signal: AbortSignal;
}
