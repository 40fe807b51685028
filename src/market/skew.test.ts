import { expect, test } from 'vitest';
import { FakeClock } from '../../test/support/clock.ts';
import { log } from '../../test/support/log.ts';
import { serve, startNetwork } from '../../test/support/network.ts';
import { agree, newParty } from '../../test/support/party.ts';
import { Account } from '../atproto/account.ts';
import { xrpcApp } from '../atproto/xrpc-server.ts';
import { XrpcError } from '../atproto/xrpc.ts';
import { HOUR, MINUTE, SECOND } from '../host/clock.ts';
import { NSID } from './nsid.ts';
import { createParty } from './party.ts';
import { serveProcedure } from './serve.ts';
import { timing } from './skew.ts';
import { submitRfp } from './submit.ts';

test.each([
  [0, 0],
  [9 * SECOND, 0],
  [70 * SECOND, MINUTE],
  [-61 * SECOND, -MINUTE],
])('a reply that takes 10 s and is dated %i ms after the call proves a skew of %i', async (stamp, proven) => {
  const clock = new FakeClock(1_800_000_000_000);
  const headers = { date: new Date(clock.now() + stamp).toUTCString() };
  const http = { request: () => clock.advance(10 * SECOND).then(() => ({ status: 200, headers })) };
  const seen = [];
  await timing(http, clock, (skew) => seen.push(skew)).request('');
  expect(seen).toEqual([proven]);
});

test('a refusal that clocks cause gives the size, the direction and the fix', async () => {
  const network = await startNetwork({ clock: new FakeClock() });
  const [requester, bidder] = await Promise.all([newParty(network), newParty(network)]);
  const { rfp } = await agree(requester, bidder);
  async function ask(skew, handler) {
    const party = { ...bidder, clock: new FakeClock(network.clock.now() + skew) };
    const { url: service } = await serve((url) => {
      const app = xrpcApp(log);
      serveProcedure(app, { party, url }, NSID.submitRfp, handler);
      return app;
    });
    return submitRfp(requester, { did: bidder.did, service }, rfp).catch((error) => error);
  }
  const blaming = (message) => ({
    reason: 'ClockSkew',
    message: expect.stringMatching(message),
    next: expect.stringContaining('set-ntp'),
  });
  const closed = () => Promise.reject(new XrpcError(409, 'RFPClosed', 'bidding has closed'));

  expect(await ask(3 * HOUR)).toMatchObject(blaming(/has expired.*its clock is 3h ahead of ours/));
  expect(await ask(-7 * MINUTE)).toMatchObject(blaming(/in the future.*its clock is 7m behind ours/));
  expect(await ask(30 * SECOND, closed)).toMatchObject(blaming(/closed; its clock is \d+s ahead/));
  expect(await ask(0, closed)).toMatchObject({ reason: 'RFPClosed' });
});

test("a token that our own PDS refuses for its expiry gives that PDS's skew", async () => {
  const network = await startNetwork();
  const clock = new FakeClock(Date.now() - 20 * MINUTE);
  const account = new Account({ ...network, clock, credentials: await network.newCredentials() });
  const party = createParty({ ...network, clock, account });
  await expect(submitRfp(party, { did: party.did, service: network.pdsUrl }, {})).rejects.toMatchObject({
    reason: 'ClockSkew',
    message: 'our PDS gave no token for the call; its clock is 20m ahead of ours',
  });
});
