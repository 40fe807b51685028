import type { Identity, ListedGrant, Session } from '../../kinds/console.ts';
import type { Grant } from '../../kinds/local-api.ts';
import type { Store } from '../../store/store.ts';

/** Who is asking: the home's owner, or a gateway's member. */
export interface Caller {
  isOwner: boolean;
  workspace: string;
  /** Every object is read and written through it. */
  store: Store;
  /** Aborts once the caller may ask no more. */
  ended: AbortSignal;
  identity(): Promise<Omit<Identity, 'workspace'>>;
  kubeconfigs(cluster: string): {
    list(): Promise<ListedGrant[]>;
    issue(ttlSeconds: number): Promise<Grant & { kubeconfig: string }>;
    revoke(id: string): Promise<unknown>;
  };
}

/** All that differs between `tender ui` and a gateway. */
export interface Door extends Pick<Session, 'mode' | 'gateway'> {
  origin: string;
  /** Undefined for a stranger. */
  callerOf(headers: Headers, query: URLSearchParams): Promise<Caller | undefined>;
  /** Aborts when the console stops. */
  signal: AbortSignal;
}

/** For Hono: the routes behind the door find their caller in `c.var`. */
export interface Admitted {
  Variables: { caller: Caller };
}
