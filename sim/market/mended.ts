// The faults that seeds have found, each cut down to its cause. Any change to a controller changes what a seed
// does, so these keep the way to the fault open when its seed no longer leads there.
import { MINUTE, SECOND, timestamp } from '../../src/host/clock.ts';
import { Bid } from '../../src/kinds/bid.ts';
import { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { Infra } from '../../src/kinds/infra.ts';
import { NamespaceVM } from '../../src/kinds/machine.ts';
import { NSID } from '../../src/market/nsid.ts';
import { LONGEST_DELAY } from '../world/network.ts';
import { removeByForce, rent } from './commands.ts';
import { createMarket, windDown } from './market.ts';
import { BY_USER, keyOf } from './parties.ts';

const story = (tell) => async (world) => {
  const market = await createMarket(world);
  await market.start();
  await tell(market);
  await world.sleep(2 * MINUTE);
  await windDown(market);
};

export const MENDED = {
  'bundle-of-an-unseen-contract': story(async (market) => {
    const { world, requester } = market;
    world.plan('lagging watch', /ComputeContract/, 2);
    await rent(market, 'a', { withSecrets: true, spec: {} });
    await world.sleep(15);
    await requester.disk.store.delete(ComputeContract, keyOf('a'));
  }),

  'crash-after-a-failed-start': story(async (market) => {
    market.world.plan('unconfirmed write', /start of a guest/);
    market.world.plan('crash', /after destruction of a guest/);
    await rent(market, 'a', { spec: {} });
  }),

  'orphan-that-resists-the-sweep': story(async (market) => {
    const { world, ledger } = market;
    const [bidder] = market.bidders;
    await rent(market, 'a', { spec: {} });
    await world.until(() => ledger.running[0]?.guest.ready, MINUTE);
    bidder.crash('by a kill', SECOND);
    await removeByForce(bidder.disk.store, NamespaceVM, bidder.disk.all(NamespaceVM)[0]);
    world.plan('failed write', /destruction of a guest/);
  }),

  'grant-that-arrives-after-its-revocation': story(async (market) => {
    const { world, requester } = market;
    const { atmosphere } = world;
    await rent(market, 'a', { withSecrets: true, spec: {} });
    await world.until(() => atmosphere.records(requester.did, NSID.rbac)[0], MINUTE);
    const [grant] = atmosphere.records(requester.did, NSID.rbac);
    await requester.disk.store.delete(ComputeContract, keyOf('a'));
    await world.until(() => !requester.disk.get(ComputeContract, 'a'), MINUTE);
    requester.crash('by a kill', SECOND);
    await world.sleep(LONGEST_DELAY);
    atmosphere.repeat(grant);
  }),

  'receipt-that-arrives-after-an-eviction': story(async (market) => {
    const { world } = market;
    const { disk } = market.bidders[0];
    await rent(market, 'a', { spec: {} });
    disk.listeners.push(({ object }) => {
      if (object.status.phase === 'Reserved' && !object.spec.release)
        world.plan('long delay', /applyWrites from bidder1/);
    });
    await world.until(() => disk.all(Bid)[0]?.status.phase === 'Reserved', MINUTE);
    await world.sleep(SECOND);
    const release = { requestedAt: timestamp(world.now) };
    await disk.store.patch(Bid, disk.all(Bid)[0].metadata, { spec: { release } }, BY_USER);
  }),

  'entry-staged-while-abandoned': story(async ({ world, requester: { disk }, bidders }) => {
    const site = (state) => ({ metadata: keyOf('site'), spec: { contracts: [{ name: 'x', state }] } });
    await disk.store.apply(Infra, site('Requested'), BY_USER);
    await world.until(() => disk.all(Infra)[0].status.phase === 'Deployed', MINUTE);
    bidders[0].freeze(MINUTE);
    await disk.store.patch(ComputeContract, keyOf('infra-site-x'), { spec: { abandon: true } }, BY_USER);
    await disk.store.apply(Infra, site('Staged'), BY_USER);
  }),
};
