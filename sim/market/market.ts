import { addBidder, addRequester } from './parties.ts';

/** A requester and its bidders, who trust each other. Nothing runs until `start()`, so that programs can be added. */
export async function createMarket(world, { requester: spec, bidders: specs = [{}] } = {}) {
  const requester = await addRequester(world, spec);
  const bidders = [];
  for (const each of specs) {
    const bidder = await addBidder(world, `bidder${bidders.length + 1}`, each);
    world.atmosphere.vouch(bidder, requester);
    world.atmosphere.vouch(requester, bidder);
    bidders.push(bidder);
  }
  const start = () => Promise.all([requester, ...bidders].map((host) => host.start()));
  return { world, requester, bidders, start };
}
