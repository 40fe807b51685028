import type { Supervisor } from '../components/supervisor.ts';
import { TenderError } from '../host/errors.ts';
import type { Component } from '../kinds/component.ts';
import { DEFAULT_WORKSPACE as namespace, GROUP, isParked, type MachineBackend } from '../kinds/names.ts';
import { Bidder, Requester } from '../kinds/parties.ts';
import type { MarketSettings } from '../kinds/settings.ts';
import type { Party } from '../market/party.ts';
import { vouch } from '../market/vouch.ts';
import { mergePatch } from '../store/json.ts';
import { ACCOUNT_KEYS, ensureAccount, newToken, openNetwork } from './accounts.ts';
import { hostCapacity } from './host-capacity.ts';
import type { MarketParts } from './own-components.ts';
import { QUICKEST_FIRST, saleSpec } from './sale-spec.ts';
import { pdsSecretsPath } from './server-options.ts';

export const LOCAL = 'local';
const LOCAL_BIDDER = /^local-(\d+)$/;
const WRITE = { manager: `${GROUP}/local-market` };

const local = { name: LOCAL };
const localKey = { namespace, name: LOCAL };
const peers = { plcRef: local, pdsRef: local, allowedHosts: ['127.0.0.1'] };
const accountRef = (name: string) => ({ path: `accounts/${name}` });

/** A whole market in one process. It makes what is missing, and leaves alone what a person has changed. */
export class LocalMarket {
  readonly #parts: MarketParts;

  constructor(parts: MarketParts) {
    this.#parts = parts;
  }

  /** Call it before the bidders start. A local one that names no backends was stored when there was only one. */
  async upgrade(): Promise<void> {
    for (const { metadata, spec } of await this.#localBidders()) {
      if (!spec.backends)
        await this.#parts.runtime.store.patch(
          Bidder,
          metadata,
          { spec: { backends: QUICKEST_FIRST } },
          WRITE,
        );
    }
  }

  /** What the first local bidder sells. */
  async backends(): Promise<MachineBackend[]> {
    return (await this.#localBidders())[0]?.spec.backends ?? QUICKEST_FIRST;
  }

  /** A setting that is left out stays as it is. A new market has one bidder. */
  async arrange(settings: MarketSettings): Promise<void> {
    const { bidders } = settings;
    const given = saleSpec(settings);
    const { runtime, components, own } = this.#parts;
    const { plc, pds, relay, guestControlPlane, bidder, requester } = components;
    await this.#ensureServer(plc, {});
    await this.#ensureServer(pds, { plcRef: local });
    await Promise.all([
      this.#ensureServer(relay, { plcRef: local, pdsRefs: [local] }),
      own.ensure(guestControlPlane, localKey, peers),
    ]);
    for (const { metadata } of (await this.#localBidders()).filter(isParked))
      await own.ensure(bidder, metadata, {});
    // The Requester is made last, so its absence means that the first set-up has not finished.
    const isNew = !(await runtime.store.get(Requester, localKey));
    const wanted = bidders ?? (isNew ? 1 : 0);
    const names = Array.from({ length: wanted }, (_, index) => `${LOCAL}-${index + 1}`);
    await this.#addBidders(names, isNew, given);
    if (Object.keys(given).length > 0)
      for (const { metadata } of await this.#localBidders()) await own.change(bidder, metadata, given);
    if (bidders !== undefined) await this.#removeBiddersBeyond(bidders);
    await own.ensure(requester, localKey, { ...peers, accountRef: accountRef('me'), relayRefs: [local] });
  }

  /** Gives another workspace a Requester that rents as the same person. */
  async rentIn(workspace: string): Promise<void> {
    const { vault, components, own } = this.#parts;
    const { plc, pds, relay, requester } = components;
    // A reference cannot leave its workspace, so the servers go by URL and the account, which never changes, is copied.
    const [from, to] = [vault.workspace(namespace), vault.workspace(workspace)];
    for (const key of ACCOUNT_KEYS) {
      const ref = { ...accountRef('me'), key };
      await to.put(ref, (await from.get(ref)) ?? '');
    }
    const [plcRef, pdsRef, relayRef] = [
      { url: await own.urlOf(plc, localKey) },
      { url: await own.urlOf(pds, localKey) },
      { url: await own.urlOf(relay, localKey) },
    ];
    const spec = { ...peers, plcRef, pdsRef, relayRefs: [relayRef], accountRef: accountRef('me') };
    await own.ensure(requester, { namespace: workspace, name: LOCAL }, spec);
  }

  async #addBidders(names: string[], isNew: boolean, given: object): Promise<void> {
    const { runtime, vault, components, own, home } = this.#parts;
    const { store, clock } = runtime;
    const found = await Promise.all(names.map((name) => store.get(Bidder, { namespace, name })));
    const missing = names.filter((_, index) => !found[index]);
    if (missing.length === 0 && !isNew) return;

    // A bidder that joins sells as the others do, so that adding one does not weaken the isolation that was chosen.
    const {
      backends = QUICKEST_FIRST,
      sandboxes,
      warm,
      network: fence,
    } = (await this.#localBidders())[0]?.spec ?? {};
    const { plc, pds, bidder } = components;
    const secrets = vault.workspace(namespace);
    const inviteCode = await secrets.ensure({ path: pdsSecretsPath(LOCAL), key: 'invite-code' }, newToken);
    const network = openNetwork(clock, {
      plcUrl: await own.urlOf(plc, localKey),
      pdsUrl: await own.urlOf(pds, localKey),
    });
    const account = (name: string) =>
      ensureAccount(network, secrets, accountRef(name).path, `${name}.tender.test`, inviteCode);
    const add = async (me: Party, name: string) => {
      const seller = await account(name);
      await Promise.all([vouch(me, seller.did), vouch(seller, me.did)]);
      const spec = {
        ...peers,
        ...hostCapacity(home.dir),
        accountRef: accountRef(name),
        operator: me.did,
        guestControlPlaneRef: local,
        backends,
        sandboxes,
        warm,
        network: fence,
      };
      await own.ensure(bidder, { namespace, name }, mergePatch(spec, given) as object);
    };
    try {
      const me = await account('me');
      for (const name of missing) await add(me, name);
    } finally {
      network.http.close();
    }
  }

  async #removeBiddersBeyond(count: number): Promise<void> {
    const { bidder } = this.#parts.components;
    const surplus = (await this.#localBidders()).filter(
      ({ metadata }) => Number(LOCAL_BIDDER.exec(metadata.name)?.[1]) > count,
    );
    const isSurplus = (name: string) => surplus.some(({ metadata }) => metadata.name === name);
    const busy = bidder
      .running(namespace)
      .find(({ object, instance }) => isSurplus(object.metadata.name) && instance.sales() > 0);
    if (busy) {
      throw new TenderError(
        'BidderBusy',
        `the bidder ${busy.object.metadata.name} still runs machines, so it stays`,
        {
          next: 'Release them first. To see them: tender get vms',
        },
      );
    }
    for (const object of surplus) {
      await this.#parts.runtime.store.delete(Bidder, object.metadata);
      await bidder.removed(object);
    }
  }

  async #localBidders(): Promise<Bidder[]> {
    return (await this.#parts.runtime.store.list(Bidder, { namespace })).items.filter(({ metadata }) =>
      LOCAL_BIDDER.test(metadata.name),
    );
  }

  async #ensureServer<T extends Component>(supervisor: Supervisor<T>, spec: object): Promise<void> {
    const { runtime, own, ports } = this.#parts;
    const { kind } = supervisor.service;
    await own.ensure(supervisor, localKey, { ...spec, serve: { port: ports.recall(kind.kind) ?? 0 } });
    ports.keep(kind.kind, (await runtime.store.get(kind, localKey))?.status.port);
  }
}
