// The addresses that a guest asks its bidder to publish.
import { request } from 'node:http';
import { json } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { startGuestControlPlane } from '../src/bidder/guest-control-plane.ts';
import { TUNNEL_TAG } from '../src/market/events.ts';
import { NSID } from '../src/market/nsid.ts';
import { GUEST_EVENTS_ROUTE, IDENTITY_ROUTES } from '../src/market/workload-identity.ts';
import { log } from './support/log.ts';
import { ISSUER, keyOf, startMarket } from './support/market.ts';

const ticket = (letter) => `endpoint${letter.repeat(60)}`;

test("a guest's first address for each tag is published, and nothing else that it says", async () => {
  const market = await startMarket();
  const { bidder, network, clock } = market;
  const { site } = await startGuestControlPlane({
    ...network,
    runtime: { store: bidder.store, clock, log },
    object: { metadata: keyOf('guests') },
    backends: bidder.instance.backends,
    url: ISSUER,
    secrets: bidder.secrets,
  });
  const { accept } = (await market.rent()).contract;
  const event = (record, more) =>
    JSON.stringify({
      acceptUri: accept.uri,
      acceptCid: accept.cid,
      record: { $type: NSID.onNetwork, ...record },
      ...more,
    });
  async function onChannel(path, body) {
    const connection = await bidder.driver.guest.agent.open('control');
    const options = { path, method: body ? 'POST' : 'GET', createConnection: () => connection };
    return json(
      await new Promise((resolve, reject) => request(options, resolve).on('error', reject).end(body)),
    );
  }
  const outcome = ({ error = 'ok' }) => error;
  const send = async (...what) => outcome(await onChannel(GUEST_EVENTS_ROUTE, event(...what)));
  async function post(token, record) {
    const headers = token ? { authorization: `Bearer ${token}` } : {};
    const call = new Request(ISSUER + GUEST_EVENTS_ROUTE, { method: 'POST', headers, body: event(record) });
    return outcome(await (await site.fetch(call)).json());
  }

  const web = { tag: 'web', address: 'https://web.test/' };
  for (const record of [
    { address: 'guest.test' },
    { ...web, tag: TUNNEL_TAG },
    { ...web, tag: 'Not a label' },
    { ...web, address: 'http://web.test/' },
    { ...web, address: 'https://web.test/\x1b[2J' },
    { ...web, $type: NSID.terminated },
    { ...web, padding: 'x'.repeat(24 * 1024) },
  ])
    expect(await send(record)).toBe('InvalidRequest');
  expect(await send(web, { acceptUri: `${accept.uri}x` })).toBe('UnknownAccept');
  expect([await send({ address: ticket('a') }), await send({ address: ticket('b') })]).toEqual(['ok', 'ok']);

  const { token } = (await onChannel(IDENTITY_ROUTES.token)).data;
  expect(await post(undefined, web)).toBe('AuthenticationRequired');
  expect(await post(token.replace(/[^.]+$/, 'A'.repeat(86)), web)).toBe('InvalidToken');
  expect(await post(token, web)).toBe('ok');

  const published = async () =>
    (await network.repos.list(bidder.did, NSID.onNetwork))
      .map(({ value }) => `${value.tag} ${value.kind} ${value.address}`)
      .toSorted();
  await expect
    .poll(published)
    .toEqual([
      `${TUNNEL_TAG} https ${bidder.url}/tunnel`,
      `undefined iroh iroh://${ticket('a')}`,
      'web https https://web.test/',
    ]);

  for (const tag of 'abcdef') expect(await send({ ...web, tag })).toBe('ok');
  expect(await send({ ...web, tag: 'ninth' })).toBe('InvalidRequest');
  await market.release();
  await market.expectStatus({ phase: 'Released' });
  expect(await post(token, web)).toBe('UnknownGuest');
});
