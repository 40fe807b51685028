// A market's host, a seller and a renter, brought together as users would do it.
import { canMakeHosts, makeHosts } from '../support/hosts.ts';
import { makeSite } from './site.ts';

export const canSoak = canMakeHosts;

export async function makeMarket({ diskMib = 256 } = {}) {
  const hosts = await makeHosts();
  const site = async (name) => makeSite(name, await hosts.host(), { diskMib });
  const [market, seller, renter] = [await site('market'), await site('seller'), await site('renter')];
  const invite = async (inviter, whom) =>
    (await inviter.ok(`invite --for ${whom}`)).trim().split(' ').slice(1);

  await market.ok('up --profile network');
  await seller.ok([...(await invite(market, 'seller')), '--profile', 'bidder']);
  await renter.ok(await invite(seller, 'renter'));
  await renter.ok('up');

  const bidders = seller.objects('bidders');
  const spec = {
    backends: ['namespace'],
    sharedKernel: 'Trusted',
    capacity: { cpus: 64, mem: '64G', disk: '64G' },
    diskReserve: '16M',
    // A bid whose renter was killed stays open this long, and the audit waits for that.
    bidTtlSeconds: 15,
  };
  await bidders.patch('market', { spec });
  await until('the bidder takes its settings', async () => {
    const { status, metadata } = await bidders.get('market');
    return status.observedGeneration === metadata.generation && status.phase === 'Ready';
  });
  return { market, seller, renter };
}

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Looks until `condition` gives something, and resolves to that. */
export async function until(what, condition, { limit = 180_000, interval = 100 } = {}) {
  for (const end = Date.now() + limit; Date.now() < end; await pause(interval)) {
    const result = await condition();
    if (result) return result;
  }
  throw new Error(`waited ${limit / 1000} s in vain until ${what}`);
}
