import { get } from 'node:http';
import { json, text } from 'node:stream/consumers';
import { createLocalJWKSet, jwtVerify } from 'jose';
import { expect, onTestFinished, test } from 'vitest';
import { parseAtUri } from '../src/atproto/records.ts';
import { startGuestControlPlane } from '../src/bidder/guest-control-plane.ts';
import { Bid } from '../src/kinds/bid.ts';
import { ComputeVM } from '../src/kinds/compute-vm.ts';
import { attest } from '../src/market/attestation.ts';
import { publishEvent } from '../src/market/events.ts';
import { NSID } from '../src/market/nsid.ts';
import { read } from '../src/market/read.ts';
import { submitAccept, submitBid, submitEvent, submitRfp } from '../src/market/submit.ts';
import { tunnelIdentity } from '../src/market/tunnel-identity.ts';
import { rbacUri } from '../src/market/uris.ts';
import { IDENTITY_ROUTES, issuerUri } from '../src/market/workload-identity.ts';
import { TunnelClient } from '../src/net/tunnel/client.ts';
import { log } from './support/log.ts';
import { ISSUER, keyOf, startMarket } from './support/market.ts';
import { newParty } from './support/party.ts';

const callee = ({ did, url }) => ({ did, service: url });
const DELETE = { $type: NSID.delete, reason: 'released' };

test('calls that come twice and out of order give one bid, one machine and one result', async () => {
  const market = await startMarket();
  const { requester, bidder } = market;
  const { rfp, bid, accept, receipt } = (await market.rent()).contract;
  const calls = [
    () => submitAccept(requester.party, callee(bidder), accept),
    async () => submitBid(bidder.party, callee(requester), await read(bidder.party, NSID.bid, bid)),
    () => submitRfp(requester.party, callee(bidder), rfp),
    async () => {
      for (const event of await market.network.repos.list(bidder.did, NSID.event))
        await submitEvent(bidder.party, callee(requester), event);
    },
  ];
  const replay = () => Promise.all([...calls, ...calls].map((call) => call()));
  await replay();
  expect((await market.status()).phase).toBe('Held');

  await market.release();
  const released = await market.expectStatus({ phase: 'Released' });
  const { envelope } = await publishEvent(requester.party, { receipt, payload: DELETE });
  calls.unshift(() => submitEvent(requester.party, callee(bidder), envelope));
  await replay();
  await market.expectNothingLeft();

  // Even a bidder that has forgotten the sale knows from its repo that the receipt is spent.
  await bidder.store.delete(Bid, (await bidder.list(Bid))[0].metadata);
  await expect.poll(() => bidder.list(Bid)).toEqual([]);
  await submitRfp(requester.party, callee(bidder), rfp);
  await submitAccept(requester.party, callee(bidder), accept);
  await market.expectNothingLeft();

  expect(await market.status()).toEqual(released);
  expect(bidder.driver.started).toHaveLength(1);
  for (const collection of [NSID.bid, NSID.receipt, NSID.terminated])
    expect(await market.network.repos.list(bidder.did, collection)).toHaveLength(1);
});

test("a stranger can neither accept, end, report on nor reach another's machine", async () => {
  const market = await startMarket();
  const { requester, bidder, network, clock } = market;
  const status = await market.rent();
  const { accept, receipt, networks } = status.contract;
  const stranger = await newParty(network);
  const forbidden = (call) => expect(call).rejects.toMatchObject({ status: 403, reason: 'Forbidden' });

  await forbidden(submitAccept(stranger, callee(bidder), accept));
  // An accept of another's request is a malformed record, whoever sends it.
  const { signatures: _, ...fields } = (await read(stranger, NSID.accept, accept)).value;
  await stranger.account.put(
    NSID.accept,
    parseAtUri(accept.uri).rkey,
    await attest(fields, stranger.did, stranger.key),
  );
  const [own] = await network.repos.list(stranger.did, NSID.accept);
  await expect(submitAccept(stranger, callee(bidder), own)).rejects.toMatchObject({
    status: 400,
    message: expect.stringContaining("someone else's rfp"),
  });
  const request = await publishEvent(stranger, { receipt, payload: DELETE });
  await forbidden(submitEvent(stranger, callee(bidder), request.envelope));
  const payload = { $type: NSID.terminated, reason: 'expired', observedAt: status.expiresAt };
  const report = await publishEvent(stranger, { receipt, payload });
  await forbidden(submitEvent(stranger, callee(requester), report.envelope));

  const tunnels = new TunnelClient({ http: network.http, identity: tunnelIdentity(stranger), clock });
  onTestFinished(() => tunnels.close());
  const target = { url: networks[0].address, peer: bidder.did, receipt: receipt.uri, port: 22 };
  await expect(tunnels.open(target)).rejects.toMatchObject({ reason: 'NotHeld' });

  const stream = await requester.instance.dial({ metadata: keyOf('a'), status }, 22);
  expect(await text(stream.end('still here'))).toBe('still here');
  expect(bidder.driver.started).toHaveLength(1);
  expect((await bidder.list(Bid))[0].spec.release).toBeUndefined();
});

test('a guest gets verifiable tokens, for the audiences that are granted at that moment', async () => {
  const market = await startMarket();
  const { requester, bidder, network, clock } = market;
  const plane = await startGuestControlPlane({
    runtime: { store: bidder.store, clock, log },
    object: { metadata: keyOf('guests') },
    url: ISSUER,
    repos: network.repos,
    secrets: bidder.secrets,
    backends: bidder.instance.backends,
  });
  const keys = createLocalJWKSet(await (await plane.site.request(IDENTITY_ROUTES.keys)).json());
  const { accept } = (await market.rent()).contract;

  async function ask(query = '') {
    const connection = await bidder.driver.guest.agent.open('control');
    const reply = await new Promise((resolve, reject) =>
      get({ path: IDENTITY_ROUTES.token + query, createConnection: () => connection }, resolve).on(
        'error',
        reject,
      ),
    );
    const { data } = await json(reply);
    if (!data) return reply.statusCode;
    return (
      await jwtVerify(data.token, keys, { issuer: issuerUri(ISSUER), currentDate: new Date(clock.now()) })
    ).payload;
  }

  const { sub, computevm } = await ask();
  expect(sub).toBe(`actx:${bidder.did.slice(8)}:plc:${requester.did.slice(8)}:role:a`);
  expect(computevm).toBe((await bidder.list(ComputeVM))[0].metadata.name);
  expect(await ask('?audience=shop')).toBe(403);

  const { collection, rkey } = parseAtUri(rbacUri(accept));
  const role = (aud, subject) => ({ role_name: aud, definition: { aud, sub: subject, policies: [] } });
  const roles = { shop: role('shop', sub), bank: role('bank', 'another') };
  await requester.party.account.put(collection, rkey, { $type: collection, roles });
  expect(await ask('?audience=shop')).toMatchObject({ aud: 'shop', sub });
  expect(await ask('?audience=bank')).toBe(403);
  await requester.party.account.remove(collection, rkey);
  expect(await ask('?audience=shop')).toBe(403);
});
