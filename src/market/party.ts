import { Account } from '../atproto/account.ts';
import type { Directory } from '../atproto/directory.ts';
import type { SigningKey } from '../atproto/keys.ts';
import type { Repos } from '../atproto/repos.ts';
import type { Clock } from '../host/clock.ts';
import { Lru } from '../host/lru.ts';
import type { Http } from '../net/http.ts';
import { Gate } from './gate.ts';
import { KeyBindings } from './key-bindings.ts';
import { Skews } from './skew.ts';
import { VerifiedRecords } from './verified-records.ts';

export interface PartyOptions {
  account: Account;
  /** Signs records. Peers believe it once `bindKey` has run. */
  key: SigningKey;
  directory: Directory;
  repos: Repos;
  http: Http;
  clock: Clock;
}

/** One DID that takes part in the market, as a requester or as a bidder. */
export interface Party extends PartyOptions {
  did: string;
  gate: Gate;
  skews: Skews;
  bindings: KeyBindings;
  verified: VerifiedRecords;
  /** The URIs that it has lately published at. */
  published: Lru<true>;
}

export function createParty(options: PartyOptions): Party {
  return {
    ...options,
    did: options.account.did,
    gate: new Gate({ ...options, did: options.account.did }),
    skews: new Skews(options.clock),
    bindings: new KeyBindings(options),
    verified: new VerifiedRecords(options.clock),
    published: new Lru(1024),
  };
}

/** The same party, which calls `check` before each request that could have an effect, however long that was queued. */
export function fenced(party: Party, check: (() => void) | undefined): Party {
  if (!check) return party;
  const { account, clock } = party;
  const http: Http = {
    ...party.http,
    async request(url, request) {
      if ((request?.method ?? 'GET') !== 'GET') check();
      return party.http.request(url, request);
    },
  };
  return {
    ...party,
    http,
    account: new Account({ ...account.route, http, clock, session: account.session }),
  };
}
