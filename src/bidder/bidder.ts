import { setMaxListeners } from 'node:events';
import type { Duplex } from 'node:stream';
import { isDeepStrictEqual } from 'node:util';
import type { Instance } from '../components/service.ts';
import { TenderError } from '../host/errors.ts';
import { ownerKey } from '../kinds/kind.ts';
import type { Bidder } from '../kinds/parties.ts';
import { sizeOf } from '../kinds/quantity.ts';
import { Introduction } from '../market/introduce.ts';
import { NSID } from '../market/nsid.ts';
import { tunnelIdentity } from '../market/tunnel-identity.ts';
import { bindKey } from '../market/write.ts';
import { atTunnelPath, tunnelServer } from '../net/tunnel/server.ts';
import { bidController } from './bid-controller.ts';
import { holdsCapacity } from './bid-step.ts';
import { Capacity } from './capacity.ts';
import { backendOfKind, type BidderOptions } from './context.ts';
import { trimUnsold } from './crowding.ts';
import { endForgotten } from './forgotten.ts';
import { hindranceOf } from './hindrance.ts';
import { Intake } from './intake.ts';
import { IrohDoors } from './iroh-doors.ts';
import { logSales } from './journal.ts';
import { LeaseIntake } from './lease-intake.ts';
import { Leases } from './leases.ts';
import { listen } from './listen.ts';
import { Outbox } from './outbox.ts';
import { Presence } from './presence.ts';
import { bidderRoutes } from './routes.ts';
import { ShopWindow } from './shop-window.ts';
import { ownVmOf, vmController } from './vm-controller.ts';

export interface BidderInstance extends Instance {
  party: BidderOptions['party'];
  /** How many machines it has sold that are not gone yet. */
  sales(): number;
  capacity: Pick<Capacity, 'limits' | 'total' | 'used'>;
  /** Why it can bid on nothing, though it is meant to. */
  hindrance(): string | undefined;
  endForgotten(restoredAt: number, signal: AbortSignal): Promise<void>;
}

/** The selling side of the market, for one account. */
export async function startBidder(options: BidderOptions): Promise<BidderInstance> {
  const { party, object, backends, runtime } = options;
  const capacity = new Capacity(object.spec);
  const doors = new IrohDoors(options);
  await doors.open();
  const window = new ShopWindow({ ...options, ticket: doors.ticket }, capacity);
  const stopping = new AbortController();
  // Each bid that is being delivered listens.
  setMaxListeners(0, stopping.signal);
  const outbox = new Outbox(options);
  const vms = vmController(options, outbox, capacity);
  const presence = new Presence(options);
  const leases = new Leases(options, capacity, presence, stopping.signal);
  const { bids, retention } = bidController(
    options,
    outbox,
    capacity,
    doors,
    presence,
    leases,
    stopping.signal,
  );
  const controllers = [outbox.controller, vms, bids];

  const sold = bids.cache.index(holdsCapacity);
  const dealingWith = bids.cache.index((bid) =>
    holdsCapacity(bid) || bid.status.phase === 'Offered' ? bid.spec.requesterDid : undefined,
  );
  party.gate.isPartner = (did) => dealingWith(did).length > 0;
  trimUnsold(options, bids.cache);
  logSales(runtime.log, bids.cache, vms.cache);
  const unpublished = outbox.controller.cache.index(
    ({ spec, status }) => spec.payload.records[0]?.$type === NSID.terminated && !status.acked,
  );
  const withReceipt = vms.cache.index(({ spec }) => spec.contract?.receipt.uri);
  // What was sold before a restart is counted as the cache fills, and so before any pass.
  bids.cache.listen((_, bid, before) => {
    if (bid?.status.vm && !before && holdsCapacity(bid) && !vms.cache.get(bid.metadata)?.status.result)
      capacity.reserve(bid.metadata.name, sizeOf(bid.status.vm), [
        bid.spec.requesterDid,
        ...(bid.status.operators ?? []),
      ]);
  });
  bids.follow(vms.cache, ownerKey);
  vms.cache.listen((_, vm, before) => void (before && !vm && doors.closeGuest(before.metadata.name)));
  bids.follow(outbox.controller.cache, (message) => {
    const key = ownerKey(message);
    // A sandbox's result waits for the word of its start.
    const isAwaited = message.spec.payload.records[0]?.$type === NSID.onNetwork;
    return key && (isAwaited || bids.cache.get(key)?.metadata.deletionTimestamp) ? key : undefined;
  });
  const following = backends.map(({ machines }) =>
    vms.follow(machines.controller.cache, (machine) => ownVmOf(vms, machine)),
  );

  async function connect(peer: string, receipt: string, port: number): Promise<Duplex> {
    const [vm] = withReceipt(receipt);
    // Whether someone else's guest exists is not the caller's to know.
    if (vm?.spec.requester.did !== peer || vm.spec.release || vm.metadata.deletionTimestamp) {
      throw new TenderError('NotHeld', 'the bidder has no machine of yours under that receipt');
    }
    const { kind, name } = vm.spec.backendRef;
    const backend = backendOfKind(options, kind);
    if (!backend || vm.spec.sandbox)
      throw new TenderError('NotRunning', 'there is no machine with ports under that receipt');
    return backend.machines.dial({ namespace: vm.metadata.namespace, name }, port);
  }
  const tunnels = tunnelServer({ ...runtime, identity: tunnelIdentity(party), connect });

  async function stop(): Promise<void> {
    stopping.abort();
    for (const unfollow of following) unfollow();
    tunnels.close();
    await Promise.all(controllers.map((controller) => controller.stop()));
    await doors.close();
  }

  const introduction = new Introduction(party);
  const publish = () => Promise.all([bindKey(party, 'bidder_attestation'), window.open()]);
  try {
    await introduction.make(publish, stopping.signal, () => {
      options.changed?.();
      for (const { metadata } of outbox.controller.cache.values()) outbox.controller.wake(metadata);
      for (const { metadata } of sold(true)) bids.wake(metadata);
    });
    for (const controller of controllers) await controller.start();
  } catch (error) {
    await stop();
    throw error;
  }
  void retention.run(stopping.signal);
  void presence.beat(stopping.signal);
  void window.tend(stopping.signal);
  const intake = new Intake(options, `${bids.manager}-calls`, () => !capacity.closed);
  const renewals = new LeaseIntake(options, `${bids.manager}-calls`, bids.cache);
  const app = bidderRoutes(options, bids, intake, renewals);
  doors.serve(app);
  await listen(options, bids.cache, intake, renewals, {
    signal: stopping.signal,
    report(streams) {
      window.status.streams = streams;
      options.changed?.();
    },
  });

  return {
    party,
    sales: () => sold(true).length,
    capacity,
    hindrance: () => (capacity.closed ? undefined : hindranceOf(options, presence)),
    endForgotten: (restoredAt, signal) => endForgotten(options, bids.manager, restoredAt, signal),
    status: window.status,
    trouble: () => introduction.trouble(),
    site: { fetch: app.fetch, upgrade: atTunnelPath(tunnels) },
    async adjust({ spec }: Bidder) {
      if (isDeepStrictEqual(spec, capacity.limits)) return;
      capacity.limits = spec;
      await window.refresh(stopping.signal);
    },
    async drain() {
      capacity.leaving = true;
      await window.publish();
      // A place is reserved a moment before its Bid shows it.
      await bids.cache.until(() => capacity.isIdle && sold(true).length === 0);
      await outbox.controller.cache.until(() => unpublished(true).length === 0);
    },
    stop,
  };
}
