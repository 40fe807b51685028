import { beforeEach, describe, expect, it, vi } from 'vitest';
import { log } from '../../test/support/log.ts';
import { serve, startNetwork } from '../../test/support/network.ts';
import { contract, newParty } from '../../test/support/party.ts';
import { xrpcApp } from '../atproto/xrpc-server.ts';
import { xrpcUrl } from '../atproto/xrpc.ts';
import { publishEvent } from './events.ts';
import { NSID } from './nsid.ts';
import { procedures } from './procedures.ts';
import { refOf } from './refs.ts';
import { serveProcedure } from './serve.ts';
import { submitAccept, submitBid, submitEvent, submitRfp } from './submit.ts';

let network, requester, bidder, records, seller, renter;

async function host(party) {
  const handler = vi.fn();
  const { url } = await serve((url) => {
    const app = xrpcApp(log);
    for (const nsid of Object.keys(procedures)) serveProcedure(app, { party, url }, nsid, handler);
    return app;
  });
  return { did: party.did, service: url, handler };
}

beforeEach(async () => {
  network = await startNetwork();
  [requester, bidder] = await Promise.all([newParty(network), newParty(network)]);
  [records, seller, renter] = await Promise.all([contract(requester, bidder), host(bidder), host(requester)]);
});

async function postAccept({
  from = requester,
  aud = bidder.did,
  lxm = NSID.submitAccept,
  ref = records.accept,
} = {}) {
  const { status } = await network.http.request(xrpcUrl(seller.service, NSID.submitAccept), {
    method: 'POST',
    headers: { authorization: `Bearer ${await from.account.serviceToken(aud, lxm)}` },
    body: JSON.stringify({ acceptUri: ref.uri, acceptCid: ref.cid }),
  });
  return status;
}

describe('a procedure', () => {
  it('tells the other side which record to read, and who says so', async () => {
    const { rfp, bid, accept, receipt } = records;
    const { envelope } = await publishEvent(requester, {
      receipt,
      payload: { $type: NSID.delete, reason: 'released' },
    });
    expect(await submitRfp(requester, seller, rfp)).toEqual({});
    await submitBid(bidder, renter, bid);
    await submitAccept(requester, seller, accept);
    await submitEvent(requester, seller, envelope);
    expect(seller.handler.mock.calls).toEqual(
      [rfp, accept, envelope].map((record) => [refOf(record), requester.did]),
    );
    expect(renter.handler.mock.calls).toEqual([[refOf(bid), bidder.did]]);
  });

  it('carries a refusal to bid, and rejects a malformed one', async () => {
    const declined = { kind: 'capacity', reason: 'no\x1broom', code: 'Full', next: 'Wait.' };
    seller.handler.mockResolvedValueOnce({ declined }).mockResolvedValueOnce({ declined: {} });
    expect(await submitRfp(requester, seller, records.rfp)).toEqual({
      declined: { ...declined, reason: 'no room' },
    });
    await expect(submitRfp(requester, seller, records.rfp)).rejects.toMatchObject({ reason: 'InvalidReply' });
  });

  it('finds a service through a DID document', async () => {
    const callee = { did: requester.did, service: `${requester.did}#pdr_temp_market` };
    await expect(submitBid(bidder, callee, records.bid)).rejects.toMatchObject({ reason: 'Unreachable' });
    const document = await network.directory.resolve(requester.did);
    document.service.push({ id: '#pdr_temp_market', serviceEndpoint: renter.service });
    await submitBid(bidder, callee, records.bid);
    expect(renter.handler).toHaveBeenCalledOnce();
  });

  it('answers to its DID and to its host', async () => {
    const { host: withPort } = new URL(seller.service);
    for (const aud of [
      bidder.did,
      `${bidder.did}#pdr_temp_compute_event`,
      'did:web:127.0.0.1',
      `did:web:${withPort}`,
    ]) {
      expect(await postAccept({ aud })).toBe(202);
    }
  });

  it('refuses a wrong audience, method, author or body', async () => {
    expect(await postAccept({ aud: requester.did })).toBe(401);
    expect(await postAccept({ lxm: NSID.submitRfp })).toBe(401);
    expect(await postAccept({ from: bidder })).toBe(403);
    expect(await postAccept({ ref: records.rfp })).toBe(400);
    expect(await postAccept({ ref: { uri: records.accept.uri } })).toBe(400);
    expect(seller.handler).not.toHaveBeenCalled();
  });
});
