import { expect, onTestFinished, vi } from 'vitest';
import { atUri } from '../../src/atproto/records.ts';
import { Cache } from '../../src/control/cache.ts';
import { MINUTE } from '../../src/host/clock.ts';
import { Infras } from '../../src/infra/infras.ts';
import { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { Infra } from '../../src/kinds/infra.ts';
import { NSID } from '../../src/market/nsid.ts';
import { log } from './log.ts';
import { BY_TEST, keyOf, startMarket } from './market.ts';
import { quiet } from './runtime.ts';

export const requested = (name, more = {}) => ({
  name,
  state: 'Requested',
  vmReadyTimeoutSec: 3600,
  ...more,
});
export const soon = (read) => expect.poll(read, { interval: 5 });

/** The controllers on a market of fake machines. Faults go into `reach`, the mirror's own way to the real Pds. */
export async function startMirror({ kind = Infra, bidders = [], requester } = {}) {
  const market = await startMarket({ bidders, requester });
  const { store, party, did } = market.requester;
  const runtime = { store, clock: market.clock, log };
  const contracts = new Cache(runtime, ComputeContract);
  await contracts.start();
  const real = { get: party.repos.get.bind(party.repos), swap: party.account.swap.bind(party.account) };
  const reach = { get: vi.fn(real.get), swap: vi.fn(real.swap) };
  const requesterOf = vi.fn(async () => ({
    party: { ...party, repos: reach, account: reach },
    quotas: market.requester.instance.quotas,
  }));
  const collection = kind === Infra ? NSID.infra : NSID.ephemeralInfra;
  let infras;
  const world = {
    ...market,
    store,
    real,
    reach,
    requesterOf,
    start: () => (infras = new Infras(runtime, contracts, requesterOf)).start(),
    stop: () => infras.stop(),
    declare: (spec, key = keyOf('shop')) =>
      store.apply(kind, { metadata: key, spec: { record: {}, ...spec } }, { ...BY_TEST, force: true }),
    object: (key = keyOf('shop')) => store.get(kind, key),
    condition: async (type = 'Synced') =>
      (await world.object())?.status.conditions?.find((each) => each.type === type),
    /** Declares, and returns the record's key once the two agree. */
    async synced(spec, key = keyOf('shop')) {
      const { generation } = (await world.declare(spec, key)).metadata;
      const mirror = async () => (await world.object(key)).status.record;
      await soon(mirror).toMatchObject({ syncedGeneration: generation, indexed: true });
      return (await mirror()).uri.split('/').at(-1);
    },
    record: async (rkey = 'shop') => (await real.get(atUri(did, collection, rkey)))?.value,
    index: async () => (await real.get(atUri(did, NSID.infra, 'self')))?.value.index,
    /** As another of the owner's clients. */
    edit: async (change) => party.account.put(collection, 'shop', { ...(await world.record()), ...change }),
    removeRecord: () => party.account.remove(collection, 'shop'),
    async minute() {
      await quiet();
      await market.clock.advance(MINUTE);
    },
    /** The next write of the record lands, and the process dies before it hears so. */
    async crashAfterWrite(act) {
      let landed = false;
      reach.swap.mockImplementationOnce(async (...args) => {
        await real.swap(...args);
        landed = true;
        return new Promise(() => {});
      });
      await act();
      await soon(() => landed).toBe(true);
      await world.stop();
    },
  };
  await world.start();
  onTestFinished(async () => {
    await world.stop();
    contracts.stop();
  });
  return world;
}
