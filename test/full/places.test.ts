// Where a market and its members are: addresses, ports, names and certificates, and moves between them.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { authority, issue } from '../../src/vault/certificates.ts';
import { LocalVault } from '../../src/vault/local-vault.ts';
import { canMakeHosts, makeHosts } from '../support/hosts.ts';
import { scratch } from '../support/scratch.ts';
import { ONLY_PROGRESS } from '../support/tender.ts';

const SELL = 'up --profile network,bidder --shared-kernel trusted';
const PORTS = { plc: 7401, pds: 7402, relay: 7403, ingress: 7404 };

/** Answers every query for an IPv4 address with its argument. */
const NAME_SERVER = `const server = require('dgram').createSocket('udp4');
server.on('message', (query, { port, address }) => {
  const end = query.indexOf(0, 12) + 5;
  const answer = query.readUInt16BE(end - 4) === 1 ? [192, 12, 0, 1, 0, 1, 0, 0, 0, 9, 0, 4, ...process.argv[1].split('.')] : [];
  const head = [query[0], query[1], 0x81, 0x80, 0, 1, 0, answer.length && 1, 0, 0, 0, 0];
  server.send(Buffer.from([...head, ...query.subarray(12, end), ...answer]), port, address);
}).bind(53, () => console.log('listening'))`;

/** Ends TLS on port 443, and passes each name on to its server. */
const PROXY = `const [cert, key] = process.argv.slice(1).map((file) => require('fs').readFileSync(file));
require('tls').createServer({ cert, key }, (client) => {
  const server = require('net').connect(${JSON.stringify(PORTS)}[client.servername.split('.')[0]] ?? ${PORTS.ingress}, '127.0.0.1');
  require('stream').pipeline(client, server, client, () => {});
}).listen(443, () => console.log('listening'))`;

const FINGERPRINT = `require('tls').connect({ host: process.argv[1], port: process.argv[2], rejectUnauthorized: false }, function () {
  console.log(this.getPeerCertificate().fingerprint256);
  this.destroy();
})`;

function configure(user, settings) {
  mkdirSync(user.home, { recursive: true, mode: 0o700 });
  writeFileSync(join(user.home, 'config.yaml'), JSON.stringify(settings));
}

async function expectFailure(user, args, code, message) {
  expect(await user.tender(args)).toMatchObject({ code, stderr: expect.stringMatching(message) });
}

const admit = async (inviter, user, flags = '') =>
  user.ok(`join ${flags}`.trim(), { input: await inviter.ok('invite') });

async function expectRental(renter) {
  writeFileSync(join(renter.cwd, 'token'), 'hush');
  expect(await renter.ok('run --secret /run/token=token -- cat /run/token')).toBe('hush');
}

/** An operator's own authority, and files that `renew` fills from it. */
async function newCertificate(hosts) {
  const dir = scratch();
  const vault = new LocalVault(join(dir, 'vault'));
  const ca = await authority(vault.workspace('default'), 'ca', 'A team', Date.now());
  await vault.close();
  const [tls, caFile] = [{ cert: join(dir, 'cert'), key: join(dir, 'key') }, join(dir, 'ca')];
  writeFileSync(caFile, ca.cert);
  async function renew() {
    const subject = { name: 'market', uses: ['serverAuth'], hosts, expires: Date.now() + 86_400_000 };
    const credential = await issue(ca, subject, Date.now());
    for (const part of ['cert', 'key']) writeFileSync(tls[part], credential[part]);
  }
  await renew();
  return { tls, renew, env: { NODE_EXTRA_CA_CERTS: caFile } };
}

/** Makes every name lead to `server`, for users who are given the wrapper that this returns. */
async function namesAt(server) {
  await server.start([process.execPath, '-e', NAME_SERVER, server.address]).said('listening');
  const file = join(scratch(), 'resolv.conf');
  writeFileSync(file, `nameserver ${server.address}\n`);
  return ['unshare', '--mount', 'sh', '-ec', 'mount --bind "$0" /etc/resolv.conf; exec "$@"', file];
}

describe.runIf(canMakeHosts())('a market', () => {
  test('stays where it was when a move fails, and can move to IPv6 and to other ports', async () => {
    const hosts = await makeHosts();
    const [server, laptop] = [await hosts.host(), await hosts.host()];
    server.sh('ip address add fd77::2/64 dev wan nodad');
    laptop.sh('ip address add fd77::3/64 dev wan nodad');
    const [box, ann] = [server.newUser(), laptop.newUser()];
    await box.ok(SELL);
    await admit(box, ann);

    await server
      .start([process.execPath, '-e', `net.createServer().listen(7402, () => console.log('taken'))`])
      .said('taken');
    configure(box, { ports: PORTS });
    await expectFailure(box, 'up --move', 1, /has taken port 7402/);
    configure(box, { ports: { plc: 7401, pds: 7401 } });
    await expectFailure(box, 'up --move', 2, /the same port/);
    configure(box, {});
    await expectFailure(box, 'up --move --address 10.99.0.1', 1, /cannot reach its own market[^]*--address/);
    await expect.poll(async () => (await ann.json('get exposure market-requester')).status.ready).toBe(true);
    await expectRental(ann);

    await expectFailure(box, 'up --ingress-ports 7500-7599', 1, /reached at the ports[^]*--move/);
    await box.ok('up --move --address fd77::2 --ingress-ports 7500-7599');
    expect((await box.json('get bidder market')).status.endpoint).toMatch(/^https:\/\/\[fd77::2\]:75\d\d$/);
    await admit(box, ann);
    await expectRental(ann);
  });

  test.each([
    ['at its own port', { address: 'market.test' }],
    [
      'behind a proxy',
      { urls: Object.fromEntries(Object.keys(PORTS).map((name) => [name, `https://${name}.market.test`])) },
    ],
  ])('gives its members names, %s', async (_, place) => {
    const hosts = await makeHosts();
    const server = await hosts.host();
    const { tls, env } = await newCertificate(['*.market.test', '*.in.market.test']);
    if (place.urls) await server.start([process.execPath, '-e', PROXY, tls.cert, tls.key]).said('listening');
    const options = { wrapper: await namesAt(server), env: place.urls && env };
    const [box, ann] = [server.newUser(options), (await hosts.hostBehindNat()).newUser(options)];
    configure(box, { ...place, ports: PORTS, ingressDomain: 'in.market.test' });
    await box.ok(SELL);
    await admit(box, ann);
    await expectRental(ann);
    expect((await ann.json('get requester market')).status.endpoint).toMatch(
      /^https:\/\/\w+\.in\.market\.test/,
    );
  });

  test('serves a renewed certificate, and cuts no session for it', async () => {
    const server = await (await makeHosts()).host();
    const { tls, env, renew } = await newCertificate([server.address]);
    const box = server.newUser({ env });
    configure(box, { tls, ports: PORTS });
    await box.ok(SELL);
    const served = async () =>
      (await box.exec([process.execPath, '-e', FINGERPRINT, server.address, PORTS.ingress])).stdout;
    const session = box.tender('run -- cat', { input: null });
    session.child.stdin.write('before\n');
    await session.said('before');

    const first = await served();
    await renew();
    await box.ok('up');
    await expect.poll(served).not.toBe(first);
    expect(await served()).toMatch(/^(\w\w:){31}/);
    session.child.stdin.end('after\n');
    expect(await session).toMatchObject({ code: 0, stdout: 'before\nafter\n' });
  });

  test('has a seller at a private address of its own, once its renter allows that', async () => {
    const hosts = await makeHosts();
    const [server, shop] = [await hosts.host(), await hosts.host()];
    const [box, seller, ann] = [server.newUser(), shop.newUser(), (await hosts.hostBehindNat()).newUser()];
    await box.ok('up --profile network');
    await admit(box, seller);
    const allow = `up --allow-host ${shop.address}`;
    const { stderr } = await seller.tender(
      `up --profile bidder --shared-kernel trusted --address ${shop.address}`,
    );
    expect(stderr).toContain(allow);
    expect(stderr).not.toContain('unencrypted');
    await admit(seller, ann);
    await expectFailure(ann, 'run -- true', 125, allow);
    await ann.ok(allow);
    await expectRental(ann);
  });

  test("knows members by their names, says what is sold, and lists an account's relays", async () => {
    const hosts = await makeHosts();
    const [box, ann] = [(await hosts.host()).newUser(), (await hosts.host()).newUser()];
    expect(await box.ok(`${SELL} --max-lifetime 8h --per-renter 2`)).toMatch(
      /At most: +8h for one guest; 2 guests for one renter/,
    );
    await ann.ok('join', { input: await box.ok('invite --for Ann') });
    await expectRental(ann);
    const { did, relayUrls } = (await ann.json('status')).market;
    expect(await box.ok('usage --peer ann')).toContain(did);
    await expectFailure(box, 'usage --peer bo', 2, /"bo" is neither/);

    expect(await box.tender('vouch ann --remove')).toMatchObject({
      stdout: expect.stringContaining(did),
      stderr: ONLY_PROGRESS,
    });
    await expectFailure(ann, 'run -- true', 125, /has not vouched/);
    expect((await box.tender('vouch ann --remove')).stderr).toContain('no such vouch');
    expect((await box.tender(`vouch ${did.slice(0, -1)}`)).stderr).toContain('does not know');
    await box.ok('drain');
    expect(await box.ok('status')).toMatch(/Sells: +nothing new/);

    await expectFailure(box, 'relays relay.test', 2, /http\(s\) URL/);
    await box.ok(`relays ${relayUrls[0]}/ https://10.99.0.1`);
    expect((await box.json('relays')).items).toEqual([relayUrls[0], 'https://10.99.0.1']);
    expect((await ann.json('bidders')).warnings.join()).toMatch(/10\.99\.0\.1, which .* lists/);
    await box.ok('relays --remove');
    expect((await box.json('relays')).items).toEqual([]);
  });
});
