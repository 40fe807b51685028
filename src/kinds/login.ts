import type { Membership } from './membership.ts';

/** What `tender whoami` shows. */
export interface Whoami {
  did: string;
  handle?: string;
  pds: string;
  market: 'local' | 'outside';
  /** `generated` is a password that Tender made with the account. `none` follows a logout. */
  method: 'oauth' | 'app-password' | 'generated' | 'none';
  /** What OAuth granted. */
  scope?: string;
  works: boolean;
  reason?: string;
  message?: string;
  next?: string;
}

/** What `tender login` needs to know before it spends a sign-in. */
export interface LoginOutlook {
  /** The outside market that the home is in, or was in last. */
  membership?: Membership;
}

export interface Logout {
  did: string;
  method: Whoami['method'];
  /** Why its server could not be told. */
  unrevoked?: string;
}
