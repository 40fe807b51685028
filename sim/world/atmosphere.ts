import { Account } from '../../src/atproto/account.ts';
import { Directory } from '../../src/atproto/directory.ts';
import { recordCid } from '../../src/atproto/records.ts';
import { Repos } from '../../src/atproto/repos.ts';
import { signServiceToken } from '../../src/atproto/service-auth.ts';
import { XrpcError } from '../../src/atproto/xrpc.ts';
import { SECOND } from '../../src/host/clock.ts';
import { NSID } from '../../src/market/nsid.ts';
import { createParty } from '../../src/market/party.ts';
import { keyOf } from '../swaps/keys.ts';

export const RELAY_URL = 'https://relay.sim';
const [PDS_URL, PLC_URL] = ['https://pds.sim', 'https://plc.sim'];

/** Tokens that have been verified are remembered across worlds. This keeps one world's from being another's. */
let worlds = 0;

/** A model of one PDS, one PLC directory and one relay, which keep the true time and never crash. */
export class Atmosphere {
  /** Each gets `{ did, collection, uri, cid, value }` as it is written. A record that is deleted has no value. */
  listeners = [];
  #world;
  #number = worlds++;
  #accounts = new Map();

  constructor(world) {
    this.#world = world;
  }

  newAccount(name) {
    const letters = [...this.#world.random.bytes(24)].map((byte) => String.fromCharCode(97 + (byte % 26)));
    const did = `did:plc:${letters.join('')}`;
    const account = { name, did, repoKey: keyOf(`repo ${did}`), key: keyOf(did), collections: new Map() };
    this.#accounts.set(did, account);
    return account;
  }

  /** The real client side of an account, for one process. */
  partyOf({ http, clock, host: { account } }) {
    const directory = new Directory({ http, clock, plcUrl: PLC_URL });
    const credentials = { did: account.did, password: 'password' };
    return createParty({
      account: new Account({ http, clock, pdsUrl: PDS_URL, credentials }),
      key: account.key,
      repos: new Repos({ http, directory, clock }),
      directory,
      http,
      clock,
    });
  }

  vouch(voucher, subject) {
    const value = { $type: NSID.vouch, kind: 'vouch', createdAt: new Date(this.#world.now).toISOString() };
    this.#write(voucher.account, { collection: NSID.vouch, rkey: subject.did, value });
  }

  /** The write of this record arrives once more. */
  repeat({ uri, value }) {
    const [, , did, collection, rkey] = uri.split('/');
    this.#write(this.#accounts.get(did), { collection, rkey, value });
  }

  records(did, collection) {
    return [...this.#shelf(this.#accounts.get(did), collection).values()];
  }

  record(uri) {
    const [, , did, collection, rkey] = uri.split('/');
    return this.#accounts.get(did)?.collections.get(collection)?.get(rkey);
  }

  async serve(server, url, headers, body) {
    const reply = (status, value) => ({ status, headers: {}, text: JSON.stringify(value ?? {}) });
    try {
      if (server === 'plc') return reply(200, this.#document(url.pathname.slice(1)));
      const method = this.#methods[url.pathname.split('.').at(-1)];
      if (!method) throw new XrpcError(501, 'MethodNotImplemented', 'the model has no such method');
      const caller = this.#accounts.get(headers?.authorization?.slice('Bearer '.length));
      return reply(200, await method(body ? JSON.parse(body) : Object.fromEntries(url.searchParams), caller));
    } catch (error) {
      if (!(error instanceof XrpcError)) throw error;
      return reply(error.status, { error: error.reason, message: error.message });
    }
  }

  #methods = {
    createSession: ({ identifier: did }) => ({ did, accessJwt: did, refreshJwt: did }),

    getServiceAuth: async ({ aud, lxm, exp }, { did, repoKey }) => {
      const iat = Math.floor(this.#world.now / SECOND);
      if (exp < iat) throw new XrpcError(400, 'BadExpiration', 'the expiry is in the past');
      const claims = { iss: did, aud, lxm, iat, exp: Number(exp), world: this.#number };
      return { token: await signServiceToken(repoKey, claims) };
    },

    getRecord: ({ repo, collection, rkey }) => {
      const record = this.record(`at://${repo}/${collection}/${rkey}`);
      if (!record) throw new XrpcError(400, 'RecordNotFound', 'there is no such record');
      return record;
    },

    listRecords: ({ repo, collection, limit = 50, cursor }) => {
      const sorted = this.records(repo, collection).toSorted((a, b) => (a.uri < b.uri ? 1 : -1));
      const rest = sorted.filter(({ uri }) => !cursor || uri < cursor);
      return { records: rest.slice(0, limit), cursor: rest.length > limit ? rest[limit - 1].uri : undefined };
    },

    listReposByCollection: ({ collection }) => ({
      repos: [...this.#accounts.keys()].flatMap((did) => (this.records(did, collection)[0] ? { did } : [])),
    }),

    applyWrites: ({ writes }, caller) => {
      for (const { $type, collection, rkey } of writes) {
        if (this.#shelf(caller, collection).has(rkey) === $type.endsWith('#create'))
          throw new XrpcError(400, 'InvalidRequest', `${collection}/${rkey} is not as the write expects`);
      }
      for (const write of writes) this.#write(caller, write);
    },

    putRecord: ({ collection, rkey, record, swapRecord }, caller) => {
      if (swapRecord !== undefined && swapRecord !== (this.#shelf(caller, collection).get(rkey)?.cid ?? null))
        throw new XrpcError(400, 'InvalidSwap', 'the record has changed');
      this.#write(caller, { collection, rkey, value: record });
    },

    deleteRecord: ({ collection, rkey }, caller) => {
      if (this.#shelf(caller, collection).has(rkey)) this.#write(caller, { collection, rkey });
    },
  };

  #document(did) {
    const account = this.#accounts.get(did);
    if (!account) throw new XrpcError(404, 'NotFound', 'the DID is not registered');
    const publicKeyMultibase = account.repoKey.did.slice('did:key:'.length);
    return {
      id: did,
      verificationMethod: [{ id: `${did}#atproto`, type: 'Multikey', publicKeyMultibase }],
      service: [{ id: '#atproto_pds', serviceEndpoint: PDS_URL }],
    };
  }

  #shelf({ collections }, collection) {
    if (!collections.has(collection)) collections.set(collection, new Map());
    return collections.get(collection);
  }

  #write(account, { collection, rkey, value }) {
    const { did, name } = account;
    const record = { uri: `at://${did}/${collection}/${rkey}`, cid: value && recordCid(value), value };
    if (value) this.#shelf(account, collection).set(rkey, record);
    else this.#shelf(account, collection).delete(rkey);
    if (collection !== NSID.heartbeat)
      this.#world.note(
        name,
        `${value ? 'published' : 'unpublished'} ${collection.split('.').at(-1)}/${rkey}`,
      );
    for (const listener of this.listeners) listener({ did, collection, ...record });
  }
}
