import { generateKeyPairSync, sign } from 'node:crypto';
import { request } from 'node:http';
import { Hono } from 'hono';
import { expect, onTestFinished, test, vi } from 'vitest';
import { writeJwt } from '../src/atproto/jwt.ts';
import { startGuestControlPlane } from '../src/bidder/guest-control-plane.ts';
import { ComputeContract } from '../src/kinds/compute-contract.ts';
import { SECRETS_RELAY } from '../src/machines/plan.ts';
import { withdrawAccept } from '../src/market/accept.ts';
import { NSID } from '../src/market/nsid.ts';
import { tunnelIdentity } from '../src/market/tunnel-identity.ts';
import { rbacUri, receiptUri } from '../src/market/uris.ts';
import { IDENTITY_ROUTES, SECRETS_PATH, SECRETS_PORT, wifConfig } from '../src/market/workload-identity.ts';
import { exchange } from '../src/net/http.ts';
import { TunnelClient } from '../src/net/tunnel/client.ts';
import { asConnection } from '../src/net/tunnel/connection.ts';
import { log } from './support/log.ts';
import { keyOf, startMarket } from './support/market.ts';
import { serve } from './support/network.ts';

vi.mock('../src/market/workload-identity.ts', { spy: true });

const FILES = [{ path: '/root/token', value: 's3cret', mode: '0600' }];
const SHOP = { path: 'shop', key: 'bundle' };
const WITH_SHOP = { secretsRef: { path: 'shop' } };

const ecKey = () => generateKeyPairSync('ec', { namedCurve: 'P-256' });
const rsaKey = (modulusLength) => generateKeyPairSync('rsa', { modulusLength });

/** An issuer whose keys the test holds. */
async function startIssuer(pairs = { ec: ecKey() }) {
  const keys = Object.entries(pairs).map(([kid, pair]) => ({
    ...pair.publicKey.export({ format: 'jwk' }),
    kid,
  }));
  const service = await serve(() => new Hono().get(IDENTITY_ROUTES.keys, (c) => c.json({ keys })));
  return Object.assign(service, { pairs });
}

/** The bidders are as those of other implementations, whose guests call in the open, unless `tunnels` is set. */
async function setUp({ pairs, bidders = [{}], tunnels = false } = {}) {
  const actual = await vi.importActual('../src/market/workload-identity.ts');
  if (!tunnels)
    wifConfig.mockImplementation((...args) => ({ ...actual.wifConfig(...args), secretsTunnel: undefined }));
  onTestFinished(() => void wifConfig.mockReset());
  const issuer = await startIssuer(pairs);
  const market = await startMarket({ bidders: bidders.map((each) => ({ issuer: issuer.url, ...each })) });
  const { requester, network, clock } = market;
  await requester.secrets.put(SHOP, JSON.stringify(FILES));
  return Object.assign(market, {
    issuer,
    grants: () => network.repos.list(requester.did, NSID.rbac),
    /** Rents as far as a guest that is running its user data. `finish` lets it report that it is ready. */
    async boot(fields = {}, name = 'a', { driver } = market.bidder) {
      const before = driver.calls.provision;
      const finish = driver.hangNext('provision');
      await market.ask({ ...WITH_SHOP, ...fields }, name);
      await expect.poll(() => driver.calls.provision).toBeGreaterThan(before);
      return { ...(await market.expectStatus({ reason: 'Booting' }, name)), finish };
    },
    token(grant, claims = {}, { alg = 'ES256', kid = 'ec', pair = issuer.pairs[kid] } = {}) {
      const right = {
        iss: grant.issuer,
        aud: grant.audience,
        wid_sub: grant.subject,
        exp: clock.now() / 1000 + 60,
      };
      const key = { key: pair.privateKey, dsaEncoding: 'ieee-p1363' };
      return writeJwt({ alg, kid }, { ...right, ...claims }, (data) => sign('sha256', data, key));
    },
    /** The files, or else the refusal as "401 InvalidToken". */
    async fetch(token, name = 'a') {
      const headers = token ? { authorization: `Bearer ${await token}` } : {};
      const { status, body } = await network.http.request(requester.url + SECRETS_PATH + name, { headers });
      const reply = JSON.parse(body);
      return status === 200 ? reply : `${status} ${reply.error}`;
    },
  });
}

test('only a token that passes every check gets the files', async () => {
  const [loser, pairs] = [await startIssuer(), { ec: ecKey(), rsa: rsaKey(2048), weak: rsaKey(1024) }];
  const market = await setUp({ pairs, bidders: [{}, { issuer: loser.url }] });
  const { fetch, token, clock, bidder, bidders } = market;
  const { grant } = await market.boot({ bidderDids: [bidder.did] });
  const now = clock.now() / 1000;
  const losersSubject = grant.subject.replace(bidder.did.slice(8), bidders[1].did.slice(8));
  const wrong = {
    audience: token(grant, { aud: 'api://guest-kcp?actx=a' }),
    issuer: token(grant, { iss: loser.url + IDENTITY_ROUTES.issuer }),
    key: token(grant, {}, { pair: ecKey() }),
    "the loser's issuer": token(grant, { iss: loser.url + IDENTITY_ROUTES.issuer }, { pair: loser.pairs.ec }),
    "the loser's guest": token(grant, { wid_sub: losersSubject }),
    'sub for wid_sub': token(grant, { wid_sub: undefined, sub: grant.subject }),
    expired: token(grant, { exp: now - 6 }),
    endless: token(grant, { exp: undefined }),
    long: token(grant, { padding: 'x'.repeat(6200) }),
    algorithm: token(grant, {}, { alg: 'HS256' }),
    'a weak key': token(grant, {}, { alg: 'RS256', kid: 'weak' }),
    nonsense: 'abc',
  };
  for (const [fault, each] of Object.entries(wrong))
    expect(await fetch(each), fault).toBe('401 InvalidToken');
  expect(await fetch()).toBe('401 AuthenticationRequired');
  expect(await fetch(token(grant), 'other')).toBe('404 NotFound');
  await market.issuer.stop();
  expect(await fetch(token(grant))).toBe('503 NotReady');
  expect((await market.status()).secretsFetchedAt).toBeUndefined();

  await market.issuer.start();
  expect(await fetch(token(grant, { exp: now - 3 }))).toEqual(FILES);
  expect(await fetch(token(grant, {}, { alg: 'RS256', kid: 'rsa' }))).toEqual(FILES);
});

test('a bidder that can tunnel gets the files that way only, whatever token is shown', async () => {
  const market = await setUp({ tunnels: true, bidders: [{}, {}] });
  const { requester, bidders, token } = market;
  const { grant, contract } = await market.boot({ bidderDids: [bidders[0].did] });
  const other = await market.boot({ bidderDids: [bidders[1].did] }, 'b', bidders[1]);
  async function inTunnel(bidder, { accept, winner }, bearer) {
    const receipt = receiptUri(winner.did, accept);
    const target = { url: grant.tunnel, peer: requester.did, receipt, port: SECRETS_PORT };
    const tunnels = new TunnelClient({ ...market.network, identity: tunnelIdentity(bidder.party) });
    onTestFinished(() => tunnels.close());
    const connection = asConnection(await tunnels.open(target));
    const headers = { authorization: `Bearer ${await bearer}` };
    const call = request({ path: `${SECRETS_PATH}a`, headers, createConnection: () => connection });
    return JSON.parse((await exchange(call, {})).body);
  }

  expect(await market.fetch(token(grant))).toBe('403 TunnelRequired');
  await expect(inTunnel(bidders[1], contract, token(grant))).rejects.toMatchObject({ reason: 'NotHeld' });
  expect(await inTunnel(bidders[1], other.contract, token(grant))).toMatchObject({ error: 'TunnelRequired' });
  expect(await inTunnel(bidders[0], contract, token(other.grant))).toMatchObject({ error: 'InvalidToken' });
  expect((await market.status()).secretsFetchedAt).toBeUndefined();
  expect(await inTunnel(bidders[0], contract, token(grant))).toEqual(FILES);
});

test('a token is good for one contract, and only while that lives', async () => {
  const market = await setUp();
  const { fetch, token, requester } = market;
  const [a, twin] = [await market.boot(), await market.boot({ vmName: 'a' }, 'twin')];
  expect(twin.grant.subject).toBe(a.grant.subject);
  expect(await fetch(token(twin.grant))).toBe('401 InvalidToken');
  expect(await fetch(token(a.grant))).toEqual(FILES);

  await market.release();
  expect(await fetch(token(a.grant))).toBe('404 NotFound');
  await market.expectStatus({ phase: 'Released' });
  expect((await market.grants()).map(({ uri }) => uri)).toEqual([rbacUri(twin.contract.accept)]);

  await requester.store.delete(ComputeContract, keyOf('a'));
  await expect.poll(market.status).toBeUndefined();
  await market.boot();
  expect(await fetch(token(a.grant))).toBe('401 InvalidToken');
});

test('a fetch is remembered across a crash, and a guest that is ready without one fails', async () => {
  const market = await setUp();
  const a = await market.boot();
  await market.fetch(market.token(a.grant));
  await market.requester.restart();
  a.finish();
  await market
    .eventually(market.status)
    .toMatchObject({ phase: 'Held', secretsFetchedAt: expect.any(String) });

  await market.ask(WITH_SHOP, 'b');
  const { contract } = await market.expectStatus({ phase: 'Failed', reason: 'SecretsNotFetched' }, 'b');
  expect(contract.timestamps.network).toBeUndefined();
});

test('a contract rents nothing until its secret is sound, and then goes on at once', async () => {
  const market = await setUp();
  const { secrets, did } = market.requester;
  const ref = { mount: 'requester', path: 'contracts/x/secrets' };
  await market.ask({ secretsRef: ref });
  const next = 'Set it with: tender secret set contracts/x/secrets PATH=FILE';
  await market.expectStatus({ phase: 'Pending', reason: 'SecretMissing', next });
  expect(await market.fetch('abc')).toBe('503 NotReady');
  await secrets.put({ ...ref, key: 'bundle' }, 's3cret');
  const status = await market.expectStatus({ phase: 'Pending', reason: 'SecretMalformed', next });
  expect(JSON.stringify(status)).not.toContain('s3cret');
  expect(await market.network.repos.list(did, NSID.rfp)).toEqual([]);

  market.bidder.driver.hangNext('provision');
  await secrets.put({ ...ref, key: 'bundle' }, JSON.stringify(FILES));
  await market.expectStatus({ reason: 'Booting' });
});

test("a secretsRef reaches neither Tender's own secrets nor another contract's", async () => {
  const market = await setUp();
  const paths = ['accounts/me', 'requester/ssh-key', 'clusters/demo/ca', 'contracts/a/bundle', 'rentals/a/1'];
  for (const [index, path] of paths.entries()) {
    await market.requester.secrets.put({ path, key: 'bundle' }, JSON.stringify(FILES));
    await market.ask({ secretsRef: { path } }, `c${index}`);
    await market.expectStatus({ phase: 'Failed', reason: 'SecretReserved' }, `c${index}`);
  }
  const { grant } = await market.boot({ secretsRef: { path: 'contracts/a/bundle' } });
  expect(await market.fetch(market.token(grant))).toEqual(FILES);
});

test('a winner that refuses the accept gets no secrets, and loses its grant', async () => {
  const market = await setUp();
  const { requester, bidder } = market;
  let seen;
  requester.onWrite = async (write, _kind, draft) => {
    if (draft?.status?.contract?.phase === 'accepted') {
      seen = [(await market.grants()).length, await market.fetch(market.token(draft.status.grant))];
      await withdrawAccept(requester.party, draft.status.contract.accept);
    }
    return write();
  };
  await market.ask(WITH_SHOP);
  await market.eventually(market.status).toMatchObject({ phase: 'Failed', bids: [{ verdict: 'refused' }] });
  expect(seen).toEqual([1, '503 NotReady']);
  expect(bidder.driver.started).toEqual([]);
  expect(await market.grants()).toEqual([]);
});

test.each(['before', 'after'])(
  'a requester that dies just %s any write leaves no grant or bundle',
  async (moment) => {
    const market = await setUp();
    const { requester } = market;
    for (let n = 1, crashed = true; crashed; n++) {
      const [name, path] = [`c${n}`, `rentals/c${n}/session`];
      let [writes, restarted] = [0, undefined];
      requester.onWrite = async (write) => {
        if (++writes !== n) return write();
        const written = moment === 'after' && write().catch(() => {});
        restarted = requester.restart();
        await written;
        throw new Error('the process is dead');
      };
      await market.ask({ secretsRef: { path } }, name);
      await requester.secrets.put({ path, key: 'bundle' }, JSON.stringify(FILES));
      await market.eventually(() => market.status(name)).toMatchObject({ phase: 'Failed' });
      await restarted;
      expect([await market.grants(), requester.vault.has(path)]).toEqual([[], false]);
      crashed = restarted !== undefined;
    }
  },
);

test('a bundle whose contract has ended is not kept', async () => {
  const market = await setUp();
  const { requester } = market;
  const contract = await market.ask({ secretsRef: { path: 'rentals/a/1' } });
  await market.release();
  await market.expectStatus({ phase: 'Released' });
  await requester.instance.deposit(contract, FILES);
  expect(requester.vault.has('rentals/a/1')).toBe(false);

  await requester.secrets.put({ path: 'rentals/gone/1' }, '[]');
  await requester.restart();
  expect(requester.vault.has('rentals/gone/1')).toBe(false);
});

test("the bidder passes on no call but the one to the guest's own requester", async () => {
  const market = await setUp();
  const { bidder, requester, network, clock } = market;
  const called = [];
  const http = { request: async (url) => (called.push(url), { status: 200, body: Buffer.from('[]') }) };
  const { backends } = bidder.instance;
  const runtime = { store: bidder.store, clock, log };
  const object = { metadata: keyOf('guests') };
  await startGuestControlPlane({
    ...network,
    runtime,
    object,
    http,
    backends,
    url: market.issuer.url,
    secrets: bidder.secrets,
  });
  const { grant } = await market.boot();
  async function relay(url, audience = grant.audience) {
    const connection = await bidder.driver.guest.agent.open('control');
    const path = `${SECRETS_RELAY}?${new URLSearchParams({ url, audience })}`;
    return new Promise((resolve, reject) => {
      const call = request({ path, createConnection: () => connection }, (reply) =>
        resolve(reply.resume().statusCode),
      );
      call.on('error', reject).end();
    });
  }

  const own = `${requester.url}${SECRETS_PATH}a`;
  const others = [
    `${network.pdsUrl}${SECRETS_PATH}a`,
    `${requester.url}/xrpc/other`,
    `${own}/../../x`,
    `${own}?x`,
    '',
  ];
  for (const url of others) expect(await relay(url), url).toBe(403);
  expect(await relay(own, 'another')).toBe(403);
  expect(await relay(own)).toBe(200);
  expect(called).toEqual([own]);
});

test('a sandbox is asked for with its program unchanged, and offers name the bidders of a flavor', async () => {
  const market = await setUp();
  const { requester, bidder, network } = market;
  await market.ask({ computeKind: 'deno', userData: 'console.log(1)' });
  await expect
    .poll(() => network.repos.list(requester.did, NSID.vm))
    .toMatchObject([{ value: { kind: 'deno', user_data: 'console.log(1)' } }]);
  expect(await requester.instance.offers()).toMatchObject([{ did: bidder.did }]);
  expect(await requester.instance.offers('unheard-of')).toEqual([]);
});
