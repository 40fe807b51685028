// Real daemons and guests behind an ingress: what it sees, its TLS front, and lines that are cut.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { WebSocketServer } from 'ws';
import { SECOND, systemClock } from '../../src/host/clock.ts';
import { API_VERSION } from '../../src/kinds/names.ts';
import { IDENTITY_ROUTES } from '../../src/market/workload-identity.ts';
import { guardedHttp } from '../../src/net/http.ts';
import { startIngress } from '../../src/net/ingress/ingress.ts';
import { listen, refuseUpgrade } from '../../src/net/listen.ts';
import { authority, issue } from '../../src/vault/certificates.ts';
import { LocalVault } from '../../src/vault/local-vault.ts';
import { canMakeHosts, makeHosts } from '../support/hosts.ts';
import { log } from '../support/log.ts';
import { loopbackHttp, serve } from '../support/network.ts';
import { scratch } from '../support/scratch.ts';
import { newUser } from '../support/tender.ts';

const SECRET = 'the-secret-that-no-ingress-sees';
const local = { name: 'local' };
const slowly = { timeout: 90 * SECOND, interval: 500 };

const apply = (user, ...objects) =>
  user.ok('apply -f -', {
    input: objects
      .map(([kind, name, spec]) =>
        JSON.stringify({ apiVersion: API_VERSION, kind, metadata: { name }, spec }),
      )
      .join('\n---\n'),
  });

const statusOf = async (user, kind, name) => (await user.json(`get ${kind} ${name}`)).status;

function exposure(kind, name, account, ingressRef) {
  const accountRef = { path: `accounts/${account}` };
  const spec = { componentRef: { kind, name }, ingressRef, accountRef, plcRef: local, pdsRef: local };
  return ['Exposure', kind.toLowerCase(), spec];
}

/** An ingress that writes down all that passes, WebSocket messages unmasked, and can turn tunnels away. */
async function recordingIngress() {
  const [http, sockets] = [loopbackHttp(), new WebSocketServer({ noServer: true })];
  const spy = { seen: [], tunnelled: 0, turnedAway: 0, turnAway: undefined };
  async function listenAndRecord(port) {
    const [outer, inner] = await Promise.all(
      [port, 0].map((each) => listen({ host: '127.0.0.1', port: each })),
    );
    const record = (site) => ({
      async fetch(request) {
        spy.seen.push(request.url, ...request.headers.values(), await request.clone().text());
        const response = await site.fetch(request);
        spy.seen.push(await response.clone().text());
        return response;
      },
      async upgrade(request, socket, head) {
        if (spy.turnAway === outer.url) return (spy.turnedAway++, refuseUpgrade(socket, 404));
        const far = await http.socket(inner.url + request.url).catch(() => refuseUpgrade(socket, 503));
        if (!far) return;
        sockets.handleUpgrade(request, socket, head, (near) => {
          for (const [from, to] of [
            [near, far],
            [far, near],
          ]) {
            from.on(
              'message',
              (data) => (spy.seen.push(data.toString('latin1')), spy.tunnelled++, to.send(data)),
            );
            from.on('error', () => {}).on('close', () => to.terminate());
          }
          far.resume();
        });
      },
    });
    return {
      ...outer,
      serve: (site) => (inner.serve(site), outer.serve(record(site))),
      close: () => Promise.all([outer.close(), inner.close()]),
    };
  }
  const options = { file: join(scratch(), 'book'), clock: systemClock, log, maxRegistrations: 8 };
  const ingress = await serve((url) =>
    startIngress({
      ...options,
      url,
      listen: listenAndRecord,
      verify: async () => {},
      admits: async () => true,
    }),
  );
  return Object.assign(ingress, { spy });
}

test('an ingress sees no secret and no ssh, and components start without it', async () => {
  const ingress = await recordingIngress();
  const { spy } = ingress;
  const user = newUser();
  writeFileSync(join(user.cwd, 'token'), SECRET);
  await user.ok('up --backend namespace');
  const parts = [
    ['Requester', 'local', 'me'],
    ['Bidder', 'local-1', 'local-1'],
    ['GuestControlPlane', 'local', 'local-1'],
  ];
  await apply(user, ...parts.map((part) => exposure(...part, { url: ingress.url })));
  const addresses = {};
  async function expectAllExposed() {
    for (const [kind, name] of parts) {
      await expect.poll(() => statusOf(user, 'exposure', kind.toLowerCase())).toMatchObject({ ready: true });
      addresses[kind] ??= (await statusOf(user, 'exposure', kind.toLowerCase())).address;
      await expect
        .poll(() => statusOf(user, kind, name))
        .toMatchObject({ ready: true, endpoint: addresses[kind] });
    }
  }
  await expectAllExposed();

  // The ingress pretends that the requester has no tunnel, in the hope of a plain call.
  spy.turnAway = addresses.Requester;
  const renting = user.ok('run --hold --name dev --secret /root/token=token');
  await expect.poll(() => spy.turnedAway).toBeGreaterThan(2);
  spy.turnAway = undefined;
  await renting;
  expect(await user.ok('ssh dev -- cat /root/token')).toBe(SECRET);
  const seen = spy.seen.join('');
  expect(spy.tunnelled).toBeGreaterThan(0);
  for (const open of ['submitRfp', 'submitAccept', IDENTITY_ROUTES.keys]) expect(seen).toContain(open);
  for (const hidden of [SECRET, 'getSecrets', '/root/token', 'SSH-2.0']) expect(seen).not.toContain(hidden);

  await ingress.stop();
  await user.killDaemon();
  for (const [kind, name] of parts)
    expect(await statusOf(user, kind, name)).toMatchObject({ ready: true, endpoint: addresses[kind] });
  await expect
    .poll(() => user.ok('why bidder/local-1'))
    .toMatch(/exposure\/bidder is Pending \(Unreachable\).*ECONNREFUSED/);
  expect(await user.ok('why dev')).toContain('exposure/requester is Pending');
  await ingress.start();
  await expectAllExposed();
  expect(await user.ok('ssh dev -- echo back')).toBe('back\n');
  await user.ok('release dev');
});

test("a DispatcherTLS serves each component under the operator's domain, and takes a renewed certificate", async () => {
  const user = newUser();
  await user.ok('up --backend namespace');
  const vault = new LocalVault(join(scratch(), 'vault'));
  onTestFinished(() => vault.close());
  /** Stores a certificate from a new authority, and returns a client that trusts only that one. */
  async function certify(name) {
    const ca = await authority(vault.workspace('default'), name, name, Date.now());
    const pair = await issue(
      ca,
      { name: 'ingress', uses: ['serverAuth'], hosts: ['*.in.example'] },
      Date.now(),
    );
    for (const part of ['cert', 'key']) writeFileSync(join(user.cwd, part), pair[part]);
    await user.ok('secret set wildcard /cert.pem=cert /key.pem=key');
    return (url) => {
      const resolve = async () => [{ address: '127.0.0.1', family: 4 }];
      const http = guardedHttp(['*.in.example'], { ca: ca.cert, resolve });
      return http.request(url).finally(() => http.close());
    };
  }
  const spare = await listen({ host: '127.0.0.1', port: 0 });
  await spare.close();
  const admit = { pdsRefs: [local] };
  await apply(
    user,
    ['IngressProxy', 'in', { plcRef: local, admit, domain: `in.example:${spare.port}` }],
    [
      'DispatcherTLS',
      'in',
      { upstreamRef: { name: 'in' }, serve: { port: spare.port, tlsRef: { path: 'wildcard' } } },
    ],
    exposure('GuestControlPlane', 'local', 'me', { name: 'in' }),
  );
  await expect
    .poll(() => user.ok('why dispatchertls/in'))
    .toContain('tender secret set wildcard /cert.pem=FILE');
  const get = await certify('first');
  await expect.poll(() => statusOf(user, 'dispatchertls', 'in')).toMatchObject({ ready: true });
  await expect
    .poll(() => statusOf(user, 'guestcontrolplane', 'local'))
    .toMatchObject({ endpoint: expect.stringContaining('.in.example') });
  const keys = (await statusOf(user, 'exposure', 'guestcontrolplane')).address + IDENTITY_ROUTES.keys;
  expect(JSON.parse((await get(keys)).body).keys).toHaveLength(1);

  await apply(user, exposure('Bidder', 'mistyped', 'me', { name: 'in' }));
  await expect.poll(() => user.ok('why exposure/bidder')).toContain('no Bidder named "mistyped"');

  const getAgain = await certify('second');
  await expect.poll(async () => (await getAgain(keys)).status).toBe(200);

  await apply(user, ['IngressProxy', 'in', { plcRef: local, admit: { anyone: true } }]);
  await expect
    .poll(() => user.ok('why guestcontrolplane/local'))
    .toContain("IngressProxy's spec.allowedHosts");
  await apply(user, ['IngressProxy', 'in', { plcRef: local, admit: { dids: ['did:example:other'] } }]);
  await expect.poll(() => user.ok('why guestcontrolplane/local')).toMatch(/NotAdmitted[^]*spec\.admit\.dids/);
});

describe.runIf(canMakeHosts())('with both sides behind NAT', () => {
  test('a cut line ends no contract, and a release waits for the bidder to come back', async () => {
    const hosts = await makeHosts();
    const [hub, shop, laptop] = [
      await hosts.host(),
      await hosts.hostBehindNat(),
      await hosts.hostBehindNat(),
    ];
    const [server, seller, renter] = [hub, shop, laptop].map((host) => host.newUser());
    const invite = async (user) => (await user.ok('invite')).trim().split(' ').slice(1);
    await server.ok('up --profile network');
    await seller.ok([
      ...(await invite(server)),
      ...'--profile bidder --backend namespace --shared-kernel trusted'.split(' '),
    ]);
    await renter.ok(await invite(seller));
    writeFileSync(join(renter.cwd, 'token'), SECRET);
    await renter.ok('run --hold --name dev --secret /root/token=token');
    const ssh = () => renter.tender('ssh dev -- cat /root/token');
    expect(await ssh()).toMatchObject({ stdout: SECRET });

    shop.cut();
    expect(await ssh()).toMatchObject({ code: 125, stderr: expect.stringContaining('its ingress') });
    // The router forgets its connections, as one does that restarts, so the old ones can never work again.
    shop.router.sh('ip link set wan down && ip link set wan up');
    expect(await renter.phases()).toEqual(['Held']);
    shop.mend();
    await expect.poll(ssh, slowly).toMatchObject({ stdout: SECRET });

    shop.cut();
    const release = renter.tender('release dev');
    await expect
      .poll(() => renter.ok('why dev'), slowly)
      .toMatch(/is Releasing \(BidderUnreachable\).*its ingress/);
    expect(seller.remains()).not.toEqual([]);
    shop.mend();
    expect(await release).toMatchObject({ code: 0 });
    expect([await renter.phases(), seller.remains()]).toEqual([['Released'], []]);
    await renter.ok('verify dev');
  });
});
