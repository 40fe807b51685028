import type { Instance } from '../components/service.ts';
import type { Supervisor } from '../components/supervisor.ts';
import type { Runtime } from '../control/runtime.ts';
import { TenderError } from '../host/errors.ts';
import type { Home } from '../host/home.ts';
import type { Component } from '../kinds/component.ts';
import type { MarketSettings } from '../kinds/local-api.ts';
import { DEFAULT_WORKSPACE as namespace, GROUP, type MachineBackend } from '../kinds/names.ts';
import { Bidder, Requester } from '../kinds/parties.ts';
import type { Party } from '../market/party.ts';
import { vouch } from '../market/vouch.ts';
import type { Vault } from '../vault/vault.ts';
import { ACCOUNT_KEYS, ensureAccount, newToken, openNetwork } from './accounts.ts';
import type { Components } from './components.ts';
import { hostCapacity } from './host-capacity.ts';
import { Ports } from './ports.ts';
import { pdsSecretsPath } from './services.ts';

const LOCAL = 'local';
const LOCAL_BIDDER = /^local-(\d+)$/;
const WRITE = { manager: `${GROUP}/local-market` };

const local = { name: LOCAL };
const peers = { plcRef: local, pdsRef: local, allowedHosts: ['127.0.0.1'] };
const accountRef = (name: string) => ({ path: `accounts/${name}` });

/** One's own work gets the quickest backend, and VMs serve whatever that cannot. */
const QUICKEST_FIRST: MachineBackend[] = ['namespace', 'firecracker', 'qemu'];

export function backendsFor(backend: NonNullable<MarketSettings['backend']>): MachineBackend[] {
  return backend === 'auto' ? QUICKEST_FIRST : [backend];
}

/** A whole market in one process. It makes what is missing, and leaves alone what a person has changed. */
export class LocalMarket {
  readonly #runtime: Runtime;
  readonly #vault: Vault;
  readonly #components: Components;
  readonly #dir: string;
  readonly #ports: Ports;
  #turn: Promise<unknown> = Promise.resolve();

  constructor(runtime: Runtime, vault: Vault, components: Components, home: Home) {
    this.#runtime = runtime;
    this.#vault = vault;
    this.#components = components;
    this.#dir = home.dir;
    this.#ports = new Ports(home.path('components'));
  }

  /** Call it before the bidders start. A local one that names no backends was stored when there was only one. */
  async upgrade(): Promise<void> {
    for (const { metadata, spec } of await this.#localBidders()) {
      if (!spec.backends)
        await this.#runtime.store.patch(Bidder, metadata, { spec: { backends: QUICKEST_FIRST } }, WRITE);
    }
  }

  /** What the first local bidder sells. */
  async backends(): Promise<MachineBackend[]> {
    return (await this.#localBidders())[0]?.spec.backends ?? QUICKEST_FIRST;
  }

  /** A setting that is left out stays as it is. A new market has one bidder. */
  arrange({ bidders, maxGuests, backend, warm, allow }: MarketSettings): Promise<void> {
    const given = {
      ...(maxGuests !== undefined && { maxConcurrentGuests: maxGuests }),
      ...(backend && { backends: backendsFor(backend) }),
      ...(warm !== undefined && { warm }),
      ...(allow && { network: { allow } }),
    };
    return this.#inTurn(async () => {
      const { plc, pds, relay, guestControlPlane, requester } = this.#components;
      await this.#ensureServer(plc, {});
      await this.#ensureServer(pds, { plcRef: local });
      await Promise.all([
        this.#ensureServer(relay, { plcRef: local, pdsRefs: [local] }),
        this.#ensure(guestControlPlane, peers),
      ]);
      // The Requester is made last, so its absence means that the first set-up has not finished.
      const isNew = !(await this.#runtime.store.get(Requester, { namespace, name: LOCAL }));
      const wanted = bidders ?? (isNew ? 1 : 0);
      const names = Array.from({ length: wanted }, (_, index) => `${LOCAL}-${index + 1}`);
      await this.#addBidders(names, isNew, given);
      if (Object.keys(given).length > 0) await this.#changeBidders(given);
      if (bidders !== undefined) await this.#removeBiddersBeyond(bidders);
      await this.#ensure(requester, { ...peers, accountRef: accountRef('me'), relayRefs: [local] });
    });
  }

  /** Gives a workspace with no Requester one that rents as the same person. Resolves once that has started, or failed to. */
  serve(workspace: string): Promise<void> {
    if (workspace === namespace) return this.arrange({});
    return this.#inTurn(async () => {
      const { store } = this.#runtime;
      const { plc, pds, relay, requester } = this.#components;
      const [existing] = (await store.list(Requester, { namespace: workspace })).items;
      if (existing) return void (await requester.settled(existing));
      // A reference cannot leave its workspace, so the servers go by URL and the account is copied.
      const [from, to] = [this.#vault.workspace(namespace), this.#vault.workspace(workspace)];
      for (const key of ACCOUNT_KEYS) {
        const ref = { ...accountRef('me'), key };
        await to.put(ref, (await from.get(ref)) ?? '');
      }
      const [plcRef, pdsRef, relayRef] = [
        { url: await this.#urlOf(plc) },
        { url: await this.#urlOf(pds) },
        { url: await this.#urlOf(relay) },
      ];
      const spec = { ...peers, plcRef, pdsRef, relayRefs: [relayRef], accountRef: accountRef('me') };
      await this.#ensure(requester, spec, { namespace: workspace, name: LOCAL });
    });
  }

  async #addBidders(names: string[], isNew: boolean, given: Partial<Bidder['spec']>): Promise<void> {
    const { store, clock } = this.#runtime;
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
    const { plc, pds, bidder } = this.#components;
    const secrets = this.#vault.workspace(namespace);
    const inviteCode = await secrets.ensure({ path: pdsSecretsPath(LOCAL), key: 'invite-code' }, newToken);
    const network = openNetwork(clock, { plcUrl: await this.#urlOf(plc), pdsUrl: await this.#urlOf(pds) });
    const account = (name: string) =>
      ensureAccount(network, secrets, accountRef(name).path, `${name}.tender.test`, inviteCode);
    const add = async (me: Party, name: string) => {
      const seller = await account(name);
      await Promise.all([vouch(me, seller.did), vouch(seller, me.did)]);
      const spec = {
        ...peers,
        ...hostCapacity(this.#dir),
        accountRef: accountRef(name),
        operator: me.did,
        guestControlPlaneRef: local,
        backends,
        sandboxes,
        warm,
        network: fence,
        ...given,
      };
      await this.#ensure(bidder, spec, { namespace, name });
    };
    try {
      const me = await account('me');
      for (const name of missing) await add(me, name);
    } finally {
      network.http.close();
    }
  }

  async #removeBiddersBeyond(count: number): Promise<void> {
    const { bidder } = this.#components;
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
      await this.#runtime.store.delete(Bidder, object.metadata);
      await bidder.removed(object);
    }
  }

  async #changeBidders(spec: Partial<Bidder['spec']>): Promise<void> {
    for (const { metadata } of await this.#localBidders()) {
      await this.#components.bidder.settled(
        await this.#runtime.store.patch(Bidder, metadata, { spec }, WRITE),
      );
    }
  }

  async #localBidders(): Promise<Bidder[]> {
    return (await this.#runtime.store.list(Bidder, { namespace })).items.filter(({ metadata }) =>
      LOCAL_BIDDER.test(metadata.name),
    );
  }

  async #ensureServer<T extends Component>(supervisor: Supervisor<T>, spec: object): Promise<void> {
    const { kind } = supervisor.service;
    await this.#ensure(supervisor, { ...spec, serve: { port: this.#ports.recall(kind.kind) ?? 0 } });
    this.#ports.keep(
      kind.kind,
      (await this.#runtime.store.get(kind, { namespace, name: LOCAL }))?.status.port,
    );
  }

  async #ensure<T extends Component, I extends Instance>(
    supervisor: Supervisor<T, I>,
    spec: object,
    key = { namespace, name: LOCAL },
  ): Promise<void> {
    const { kind, finalizer } = supervisor.service;
    const { store } = this.#runtime;
    const draft = { metadata: { ...key, finalizers: finalizer ? [finalizer] : undefined }, spec };
    await supervisor.settled((await store.get(kind, key)) ?? (await store.create(kind, draft, WRITE)));
  }

  async #urlOf<T extends Component>({ service: { kind } }: Supervisor<T>): Promise<string> {
    const { status } = (await this.#runtime.store.get(kind, { namespace, name: LOCAL })) ?? {};
    if (status?.endpoint) return status.endpoint;
    const name = `${kind.kind.toLowerCase()}/${LOCAL}`;
    throw new TenderError('NotReady', `${name} is not running: ${status?.message ?? status?.phase}`, {
      next: status?.next ?? `tender why ${name}`,
    });
  }

  #inTurn(work: () => Promise<void>): Promise<void> {
    const turn = this.#turn.then(work);
    this.#turn = turn.catch(() => {});
    return turn;
  }
}
