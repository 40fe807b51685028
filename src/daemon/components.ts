import { expiryController } from '../bidder/expiry.ts';
import { Exposures } from '../components/exposures.ts';
import type { Instance, Service } from '../components/service.ts';
import { Supervisor } from '../components/supervisor.ts';
import { isOurs, type Runtime } from '../control/runtime.ts';
import type { Gateway, Premises } from '../gateway/context.ts';
import { hasReason } from '../host/errors.ts';
import type { Component } from '../kinds/component.ts';
import type { Resource } from '../kinds/kind.ts';
import { isParked, MEMBER_WORKSPACE_PATTERN } from '../kinds/names.ts';
import type { Backend } from '../machines/backend.ts';
import type { Site } from '../net/listen.ts';
import type { Vault } from '../vault/vault.ts';
import { mindingRestores } from './after-restore.ts';
import { Logins } from './logins.ts';
import { isTied } from './replicas/placement.ts';
import type { Replica } from './replicas/replica.ts';
import { defineServices } from './services.ts';

export type Components = ReturnType<typeof superviseComponents>;

/** A supervisor for each kind of component, started in the order in which they need each other. */
export function superviseComponents(
  replica: Replica,
  vault: Vault,
  backends: Backend[],
  dir: string,
  premises: Premises,
) {
  const { runtime } = replica;
  const logins = new Logins(runtime.clock, vault);
  const services = defineServices(replica, vault, backends, logins, {
    premises,
    siteIn: (workspace): Site | undefined => components.requester.running(workspace)[0]?.instance.site,
    gatewayAt: (namespace, name): Gateway | undefined =>
      components.gateway.running(namespace).find(({ object }) => object.metadata.name === name)?.instance
        .gateway,
  });
  const peers = new Map<string, Supervisor>();
  const exposures = new Exposures(runtime);
  const expiry = expiryController(replica.host, backends);
  const supervise = <T extends Component, I extends Instance>(service: Service<T, I>, on = replica.host) =>
    new Supervisor(on, service, { dir, vault, peers, exposures });

  async function settle(supervisor: Supervisor): Promise<void> {
    for (const object of (await runtime.store.list(supervisor.service.kind)).items) {
      const state = await supervisor.settled(object);
      if (state?.phase === 'Failed' && hasReason(state.error, 'CorruptDatabase', 'NewerFormat', 'VaultKey'))
        throw state.error;
    }
  }

  const components = {
    logins,
    plc: supervise(services.plc),
    pds: supervise(services.pds),
    relay: supervise(services.relay),
    ingressProxy: supervise(services.ingressProxy),
    dispatcherTls: supervise(services.dispatcherTls),
    exposure: supervise(services.exposure, exposing(replica)),
    guestControlPlane: supervise(services.guestControlPlane),
    // Before the requester, so that a contract which is resumed finds its bidders there.
    bidder: supervise(mindingRestores(services.bidder, dir, runtime.clock)),
    requester: supervise(mindingRestores(services.requester, dir, runtime.clock), replica.leading.requester),
    gateway: supervise(services.gateway),
    sshServer: supervise(services.sshServer),

    /** A service that fails is left to its restart policy, unless its data is damaged: no restart mends that. */
    async start(): Promise<void> {
      await Promise.all([exposures.cache.start(), expiry.start()]);
      for (const supervisor of peers.values()) {
        await supervisor.start();
        await settle(supervisor);
      }
    },

    /** Resolves once each has started, failed to, or said what it waits for. */
    async settled(): Promise<void> {
      for (const supervisor of peers.values()) await settle(supervisor);
    },

    async stop(): Promise<void> {
      for (const supervisor of [...peers.values()].toReversed()) await supervisor.stop();
      exposures.cache.stop();
      await expiry.stop();
      await logins.settled();
    },

    troubles: () =>
      [...peers.values()].flatMap((supervisor) => supervisor.troubles()).filter(([each]) => !isMembers(each)),

    of: ({ kind }: Component) => peers.get(kind) as Supervisor,

    /** Every component of the home's own that is not parked, with those that others need first. */
    async list(): Promise<Component[]> {
      const lists = await Promise.all(
        [...peers.values()].map(({ service }) => runtime.store.list(service.kind)),
      );
      return lists.flatMap(({ items }) => items.filter((each) => !isParked(each) && !isMembers(each)));
    },
  };
  return components;
}

/** A member's PDS, sign-in and rentals are not this home's own. `tender members` shows how each fares. */
export function isMembers({ metadata }: Resource): boolean {
  return MEMBER_WORKSPACE_PATTERN.test(metadata.namespace);
}

/** An Exposure runs beside what it exposes, and so a Requester's moves with the leader. */
function exposing({ runtime, host, leading: { requester } }: Replica): Runtime {
  const covers = (exposure: Resource) => isOurs(isTied(exposure.kind, exposure) ? host : requester, exposure);
  return { ...runtime, duty: { covers, listen: requester.duty?.listen } };
}
