import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { generateSecret, importKey } from '../src/atproto/keys.ts';
import { parseAtUri } from '../src/atproto/records.ts';
import { xrpcUrl } from '../src/atproto/xrpc.ts';
import { Bid } from '../src/kinds/bid.ts';
import { StateSync } from '../src/kinds/state-sync.ts';
import { attest } from '../src/market/attestation.ts';
import { publishEvent } from '../src/market/events.ts';
import { NSID } from '../src/market/nsid.ts';
import { submitAccept, submitEvent, submitRfp } from '../src/market/submit.ts';
import { MAX_BODY_BYTES } from '../src/net/http.ts';
import { startMarket } from './support/market.ts';
import { loopbackHttp } from './support/network.ts';
import { acceptAt, askAt, callee, newAccept, newRfp } from './support/peer.ts';

// A replayed accept, a stranger's delete and a stranger's tunnel are in market-peers.test.ts, and floods in full/floods.test.ts.

test('forged, swapped, misaddressed and oversized calls boot and release nothing, and the honest ones then work', async () => {
  const market = await startMarket();
  const { bidder, network } = market;
  const { party } = market.requester;
  const { receipt } = (await market.rent()).contract;
  const accept = await newAccept(bidder, party, (await askAt(bidder, party)).rfp);
  const payload = { $type: NSID.delete, reason: 'released' };
  const refused = (call, fault) =>
    expect(call).rejects.toMatchObject({ status: 400, message: expect.stringContaining(fault) });

  // In the renter's own repo and under its own token, as its PDS could write them.
  const { rkey } = parseAtUri(accept.uri);
  const { signatures: _, ...fields } = accept.value;
  const unbound = { ...party, key: await importKey(generateSecret()) };
  for (const [fault, value] of [
    ['no valid signature', { ...accept.value, submitEvent: 'http://127.0.0.1:1' }],
    ["not its author's", await attest(fields, party.did, unbound.key)],
  ]) {
    await party.account.put(NSID.accept, rkey, value);
    await refused(submitAccept(party, callee(bidder), await network.repos.get(accept.uri)), fault);
  }
  await refused(submitRfp(party, callee(bidder), await newRfp(unbound)), "not its author's");
  await party.account.put(NSID.accept, rkey, accept.value);

  const { envelope } = await publishEvent(party, { receipt, payload });
  await refused(submitAccept(party, callee(bidder), { ...accept, cid: envelope.cid }), 'not the version');
  await refused(submitEvent(party, callee(bidder), { ...envelope, cid: accept.cid }), 'not the version');

  for (const [nsid, body] of [
    [NSID.submitAccept, { acceptUri: accept.uri, acceptCid: accept.cid }],
    [NSID.submitEvent, { uri: envelope.uri, cid: envelope.cid, record: envelope.value }],
  ]) {
    async function post({ aud = bidder.did, lxm = nsid, padding }) {
      const headers = { authorization: `Bearer ${await party.account.serviceToken(aud, lxm)}` };
      const request = { method: 'POST', headers, body: JSON.stringify({ ...body, padding }) };
      // A client of its own, since the server hangs up on a body that it has not read.
      return (await loopbackHttp().request(xrpcUrl(bidder.url, nsid), request)).status;
    }
    expect(await post({ aud: party.did })).toBe(401);
    expect(await post({ lxm: NSID.submitRfp })).toBe(401);
    expect(await post({ padding: 'x'.repeat(MAX_BODY_BYTES) })).toBe(413);
  }

  const bids = await bidder.list(Bid);
  expect(bids.map(({ status }) => status.phase).toSorted()).toEqual(['Offered', 'Won']);
  expect(bids.filter(({ spec }) => spec.release)).toEqual([]);
  expect(bidder.driver.started).toHaveLength(1);

  await submitAccept(party, callee(bidder), accept);
  await expect.poll(() => bidder.driver.started).toHaveLength(2);
  await submitEvent(party, callee(bidder), envelope);
  await expect.poll(() => bidder.terminations()).toHaveLength(1);
});

test('a callback URL at a private address is never dialled', async () => {
  const market = await startMarket();
  const { bidder, requester } = market;
  let connections = 0;
  // The market allows 127.0.0.1 alone.
  const inside = createServer((socket) => void (connections++, socket.destroy())).listen(0, '127.0.0.2');
  onTestFinished(() => void inside.close());
  await once(inside, 'listening');
  const url = `http://127.0.0.2:${inside.address().port}`;

  // The bid is in the repo all the same, and only its accept boots anything.
  const { rfp } = await askAt(bidder, requester.party, {}, url);
  expect(bidder.driver.started).toEqual([]);
  await acceptAt(bidder, requester.party, rfp, url);
  await expect
    .poll(async () => (await bidder.list(StateSync)).map(({ status }) => status.message))
    .toContainEqual(expect.stringContaining('is not a public address'));
  await market.rent();
  expect(connections).toBe(0);
});
