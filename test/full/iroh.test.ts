// Trading over iroh, with stand-ins for the peers of other implementations.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { xrpcApp } from '../../src/atproto/xrpc-server.ts';
import { timestamp } from '../../src/host/clock.ts';
import { publishBid } from '../../src/market/bid.ts';
import { findEvent, publishEvent } from '../../src/market/events.ts';
import { NSID } from '../../src/market/nsid.ts';
import { publishHeartbeat, readListing } from '../../src/market/offering.ts';
import { read } from '../../src/market/read.ts';
import { publishReceipt } from '../../src/market/receipt.ts';
import { readRfp } from '../../src/market/rfp.ts';
import { serveProcedure } from '../../src/market/serve.ts';
import { submitBid, submitEvent } from '../../src/market/submit.ts';
import { vouch } from '../../src/market/vouch.ts';
import { wifConfig } from '../../src/market/workload-identity.ts';
import { connectTcp, listenTcp } from '../support/dumbpipe.ts';
import { log } from '../support/log.ts';
import { ISSUER, keyOf, startMarket } from '../support/market.ts';
import { serve } from '../support/network.ts';
import { inOwnNetwork } from '../support/own-network.ts';
import { HOST_KEY, newParty } from '../support/party.ts';
import { newUser } from '../support/tender.ts';

const WITH_IROH = { iroh: {}, allowedHosts: ['127.0.0.1'] };

const call = (port, data) => buffer(connect({ host: '127.0.0.1', port, allowHalfOpen: true }).end(data));

async function echoServer() {
  const server = createServer({ allowHalfOpen: true }, (socket) => socket.on('error', () => {}).pipe(socket));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return server.address().port;
}

/** A bidder whose offering has only a ticket, and whose guests report `address` without a tag. */
async function foreignBidder({ network, requester, clock }, address) {
  const party = await newParty(network);
  const bidder = { did: party.did, asked: [] };
  const renter = { did: requester.did, service: requester.url };
  const tell = async (receipt, payload) =>
    submitEvent(party, renter, (await publishEvent(party, { receipt, payload })).envelope);
  const observedAt = timestamp(clock.now());
  const service = await serve((url) => {
    const app = xrpcApp(log);
    serveProcedure(app, { party, url }, NSID.submitRfp, async (rfp) => {
      bidder.asked.push((await readRfp(party, rfp)).vm.value);
      await submitBid(party, renter, await publishBid(party, { rfp, config: wifConfig(party.did, ISSUER) }));
      return { name: 'bid', phase: 'Deciding' };
    });
    serveProcedure(app, { party, url }, NSID.submitAccept, async (ref) => {
      const accept = await read(party, NSID.accept, ref);
      const receipt = await publishReceipt(party, accept, (await readRfp(party, accept.value.rfp)).vm);
      await tell(receipt, { $type: NSID.hostKeys, keys: [HOST_KEY], observedAt });
      await tell(receipt, { $type: NSID.onNetwork, address });
      return { id: 'accept' };
    });
    serveProcedure(app, { party, url }, NSID.submitEvent, async (ref) => {
      const { receipt } = (await read(party, NSID.event, ref)).value;
      await tell(receipt, { $type: NSID.terminated, reason: 'deleted_on_request', observedAt });
    });
    return app;
  });
  const endpoints = [{ kind: 'iroh', address: await listenTcp(Number(new URL(service.url).port)) }];
  const offering = { $type: NSID.offering, appliesTo: [NSID.vm], endpoints, createdAt: observedAt };
  await party.account.put(NSID.offering, 'self', offering);
  await Promise.all([publishHeartbeat(party), vouch(requester.party, party.did)]);
  return bidder;
}

inOwnNetwork(import.meta.filename, () => {
  test('a bidder with nothing but tickets is rented from, and its guest is reached', async () => {
    const market = await startMarket({ bidders: [], requester: WITH_IROH });
    const ticket = await listenTcp(await echoServer());
    const bidder = await foreignBidder(market, ticket);
    const status = await market.rent();
    expect(status.contract.vmAddress).toBe(`iroh://${ticket}`);
    expect(parse(bidder.asked[0].user_data).runcmd.at(-1)).toContain('listen-tcp --host 127.0.0.1:22');

    const data = randomBytes(1 << 20);
    const pipe = await market.requester.instance.dial({ metadata: keyOf('a'), status }, 22);
    expect((await buffer(pipe.end(data))).equals(data)).toBe(true);
    await market.release();
    await market.expectStatus({ phase: 'Released' });
  });

  test('a guest whose address is no ticket is released', async () => {
    const market = await startMarket({ bidders: [], requester: WITH_IROH });
    await foreignBidder(market, 'guest.test');
    await market.ask();
    await market.expectStatus({ phase: 'Failed', message: expect.stringContaining('holds no iroh ticket') });
  });

  test.each([
    [{ iroh: {} }, /no public address/],
    [{}, /only through iroh[^]*spec\.iroh/],
  ])('with %j such a bidder is not called, and the contract says why', async (requester, why) => {
    const market = await startMarket({ bidders: [], requester });
    const bidder = await foreignBidder(market, 'guest.test');
    await market.ask();
    await market.eventually(market.status).toMatchObject({ phase: 'Failed' });
    expect(JSON.stringify(await market.status())).toMatch(why);
    expect(bidder.asked).toEqual([]);
  });

  test("dumbpipe reaches a Bidder's calls and its guest's port 22, by tickets that outlast a restart", async () => {
    const market = await startMarket({ bidders: [{ iroh: {} }] });
    const { bidder, requester, network } = market;
    const { receipt } = (await market.rent()).contract;
    const front = async () =>
      (await readListing(requester.party, bidder.did)).offering.endpoints.find(({ kind }) => kind === 'iroh');
    const { payload } = await findEvent(requester.party, bidder.did, receipt, { type: NSID.onNetwork });
    const [listed, ticket] = [await front(), payload.value.address.replace('iroh://', '')];
    const [calls, ssh] = [await connectTcp(listed.address), await connectTcp(ticket)];

    async function expectReachable() {
      const url = `http://127.0.0.1:${calls}/xrpc/${NSID.submitRfp}`;
      expect((await network.http.request(url, { method: 'POST', body: '{}' })).status).toBe(401);
      await expect.poll(async () => String(await call(ssh, 'echo'))).toBe('echo');
    }
    await expectReachable();
    expect(String(await call(await connectTcp(ticket, 'howdy'), 'echo').catch(() => ''))).toBe('');
    await bidder.restart();
    expect(await front()).toEqual(listed);
    await expectReachable();

    const open = connect({ host: '127.0.0.1', port: ssh }).on('error', () => {});
    open.write('held');
    await once(open, 'data');
    await Promise.all([market.release(), new Promise((resolve) => open.on('close', resolve))]);
    await market.expectNothingLeft();
  });

  test('run, cp and proxy work when neither the calls nor the tunnel can go by HTTP', async () => {
    const user = newUser();
    await user.ok('up');
    // Nothing listens there.
    await user.change('bidder local-1', { iroh: {}, serve: { publicUrl: 'http://127.0.0.1:9' } });
    await user.change('requester local', { iroh: {} });
    writeFileSync(join(user.cwd, 'token'), 'hush');
    expect(await user.ok('run --hold --name a --secret /root/token=token -- cat token')).toBe('hush');

    const data = randomBytes(2 << 20);
    writeFileSync(join(user.cwd, 'out'), data);
    await user.ok('cp out a:big');
    await user.killDaemon();
    await user.ok('cp a:big back');
    expect(readFileSync(join(user.cwd, 'back')).equals(data)).toBe(true);

    const echo = `require('net').createServer({ allowHalfOpen: true }, (s) => s.pipe(s)).listen(80, () => console.log('up'))`;
    await user.tender(['ssh', 'a', '--', '/run/tender/bin/node', '-e', echo]).said('up');
    expect(await user.ok('proxy a 80', { input: 'hello' })).toBe('hello');
    expect(await user.tender('proxy a 81')).toMatchObject({ code: 1, stderr: expect.stringContaining('81') });
    await user.ok('release a');
  });

  test('without the package, a rental works and the setting says what to do', async () => {
    const user = newUser({ ordinary: true });
    await user.ok('run -- true');
    await user.change('requester local', { iroh: {} }, 'Failed');
    const { stdout } = await user.tender('why requester/local');
    expect(stdout).toMatch(/@number0\/iroh cannot be loaded[^]*--include=optional/);
    await user.change('requester local', { iroh: undefined });
  });
});
