import { generateSecret, importKey } from '../../src/atproto/keys.ts';
import { newTid } from '../../src/atproto/records.ts';
import { timestamp } from '../../src/host/clock.ts';
import { publishAccept } from '../../src/market/accept.ts';
import { publishBid } from '../../src/market/bid.ts';
import { publishEvent, TUNNEL_TAG } from '../../src/market/events.ts';
import { hostKeyOf } from '../../src/market/host-keys.ts';
import { NSID } from '../../src/market/nsid.ts';
import { createParty } from '../../src/market/party.ts';
import { publishReceipt } from '../../src/market/receipt.ts';
import { publishRfp } from '../../src/market/rfp.ts';
import { wifConfig } from '../../src/market/workload-identity.ts';
import { bindKey } from '../../src/market/write.ts';

export const HOST_KEY = hostKeyOf(
  `ssh-ed25519 ${Buffer.concat([Buffer.from('\0\0\0\x0bssh-ed25519\0\0\0\x20'), Buffer.alloc(32, 7)]).toString('base64')} guest`,
);

/** A new account with a key of its own, which is bound to it unless `bound` is false. */
export async function newParty(network, { bound = true } = {}) {
  const { directory, repos, http, clock } = network;
  const [account, key] = await Promise.all([network.newAccount(), importKey(generateSecret())]);
  const party = createParty({ account, key, directory, repos, http, clock });
  if (bound) await bindKey(party, 'market_requester');
  return party;
}

/** The records of a contract up to its accept. */
export async function agree(requester, bidder) {
  const rkey = newTid(requester.clock);
  const rfp = await publishRfp(requester, { rkey, vm: { role: 'web', cpus: 1, mem: '1G' } });
  const bid = await publishBid(bidder, { rfp, config: wifConfig(bidder.did, 'http://guests.test') });
  const accept = await publishAccept(requester, {
    contractName: 'web',
    rfp,
    bid,
    submitEvent: 'http://renter.test',
  });
  return { rfp, bid, accept };
}

/** The records of a contract up to its receipt. */
export async function contract(requester, bidder) {
  const { rfp, bid, accept } = await agree(requester, bidder);
  return { rfp, bid, accept, receipt: await publishReceipt(bidder, accept, rfp.value.payload) };
}

/** The records of a contract whose guest has come and gone. */
export async function finishedContract(requester, bidder) {
  const records = await contract(requester, bidder);
  const tell = (party, $type, fields) =>
    publishEvent(party, { receipt: records.receipt, payload: { $type, ...fields } });
  const observedAt = timestamp(bidder.clock.now());
  await tell(bidder, NSID.onNetwork, {
    kind: 'https',
    tag: TUNNEL_TAG,
    address: 'https://seller.test',
    warnings: ['apt'],
  });
  await tell(bidder, NSID.hostKeys, { keys: [HOST_KEY], observedAt });
  const { payload: request } = await tell(requester, NSID.delete, { reason: 'released' });
  await tell(bidder, NSID.terminated, { reason: 'deleted_on_request', request, observedAt });
  return records;
}
