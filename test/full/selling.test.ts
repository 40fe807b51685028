import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { MINUTE } from '../../src/host/clock.ts';
import { API_VERSION } from '../../src/kinds/names.ts';
import { newUser } from '../support/tender.ts';

/** Two homes in a private market on loopback. */
async function sellerAndRenter() {
  const [seller, renter] = [newUser(), newUser()];
  await seller.ok(
    'up --profile network,bidder --address 127.0.0.1 --cpus 4 --mem 4G --backend namespace --shared-kernel trusted --max-lifetime 2h --per-renter 2',
  );
  const [code] = /tender1\S+/.exec(await seller.ok('invite --for ann'));
  await renter.ok(['join', code]);
  const didOf = async (user) => (await user.json('get requester market')).status.did;
  return { seller, renter, sellerDid: await didOf(seller), renterDid: await didOf(renter) };
}

test("a seller limits, lists, drains and evicts a friend's guests, and cuts no session of theirs", async () => {
  const { seller, renter, renterDid } = await sellerAndRenter();
  expect((await renter.tender('run --ttl 24h -- true')).stderr).toContain('--ttl 2h');
  expect((await renter.tender('run --hold --name dev')).stderr).toContain('ends in 2h');
  await renter.ok('run --hold --name spare');
  expect((await renter.tender('run -- true')).stderr).toContain(
    'allows each renter 2 guests, and you have 2',
  );

  const { items, bidders } = await seller.json('guests');
  expect(items).toMatchObject([{ role: 'dev', renter: { did: renterDid, own: false } }, { role: 'spare' }]);
  expect(bidders).toMatchObject([{ state: 'Selling', used: { guests: 2, cpus: 2 } }]);
  expect(await seller.ok('guests')).toMatch(
    new RegExp(`${items[0].name} +ann +dev +Running +1cpu/1G/10G +namespace .* (2h|1\\d\\dm)`),
  );
  for (const flags of ['', ' --release'])
    expect(await seller.tender(`down${flags}`)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('others rent 2 guests'),
    });

  const inDev = (script) => renter.tender(['ssh', 'dev', '--', 'sh', '-c', script]);
  const session = inDev('touch /tmp/open; until [ -e /tmp/end ]; do sleep 0.1; done; echo uncut');
  await expect.poll(async () => (await inDev('ls /tmp/open')).code).toBe(0);
  await seller.ok('up --per-renter 3');
  await seller.ok('drain');
  await inDev('touch /tmp/end');
  expect(await session).toMatchObject({ code: 0, stdout: 'uncut\n' });

  expect((await seller.tender('down --keep')).stderr).toContain('others rent 2 guests');
  await seller.ok('up');
  expect(await seller.ok('why bidder/market')).toContain('tender resume');
  expect((await renter.tender('run -- true')).stderr).toContain('withdrawn its offering');

  expect((await seller.tender(`evict ${items[1].name} bid-`)).code).toBe(1);
  expect((await seller.json('guests')).items).toHaveLength(2);
  const emptied = seller.ok('drain --wait');
  await seller.ok(`evict ${items[1].name.slice(0, 12)}`);
  await expect.poll(() => renter.ok('why spare')).toContain("the bidder's operator ended it");
  await renter.ok('verify spare');
  await renter.ok('release dev');
  expect(await emptied).toContain('No guest is left');

  await seller.ok('resume');
  await renter.ok('run --hold --name last');
  expect(await seller.ok('down --evict')).toContain('evicted bid-');
  expect(seller.remains()).toEqual([]);
  await seller.ok('up');
});

test('why gives each side the command for its missing vouch, and the next rental then succeeds', async () => {
  const { seller, renter, sellerDid, renterDid } = await sellerAndRenter();
  await seller.ok('up --max-lifetime none');
  await Promise.all([seller.ok(`vouch ${renterDid} --remove`), renter.ok(`vouch ${sellerDid} --remove`)]);
  await renter.tender(`run --name a --bidder ${sellerDid} -- true`);
  const told = await renter.ok('why a');
  expect(told).toContain(`has not vouched for ${renterDid}, and you have not vouched for it`);
  const [, ours, theirs] = /run "tender (.+)"\. Ask its operator to run: tender (.+)/.exec(told);
  expect([ours, theirs]).toEqual([`vouch ${sellerDid}`, `vouch ${renterDid}`]);
  await Promise.all([renter.ok(ours), seller.ok(theirs)]);
  expect(await renter.ok('run -- echo hello')).toBe('hello\n');
});

test("doctor and why compare our clock with a server's, and doctor finds one that is away", async () => {
  const user = newUser();
  const slow = createServer((_, response) =>
    response.writeHead(501, { date: new Date(Date.now() - 7 * MINUTE).toUTCString() }).end(),
  );
  onTestFinished(() => void slow.close());
  await once(slow.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${slow.address().port}`;
  const manifest = (spec) => ({
    input: JSON.stringify({ apiVersion: API_VERSION, kind: 'Bidder', metadata: { name: 'far' }, spec }),
  });
  const spec = {
    plcRef: { url },
    pdsRef: { url },
    accountRef: { path: 'none' },
    guestControlPlaneRef: { name: 'none' },
    capacity: { cpus: 1, mem: '1G', disk: '1G' },
  };
  await user.ok('apply -f -', manifest(spec));
  const ofPds = async () =>
    JSON.parse((await user.tender('doctor -o json')).stdout).items.find(({ name }) => name === 'pds');

  expect(await user.ok('why bidder/far')).toContain(`of our PDS, ${url}, is 7m behind ours`);
  expect(await ofPds()).toMatchObject({ status: 'partial', detail: `the clock of ${url} is 7m behind ours` });
  await once(slow.close(), 'close');
  expect(await ofPds()).toMatchObject({ status: 'failed', detail: expect.stringContaining('cannot reach') });
});

test('a guest ends at its expiry while its Bidder waits for its Pds, and the end is signed later', async () => {
  const user = newUser();
  await user.ok('run --hold --name dev --ttl 15s');
  await user.change('pds local', { suspend: true }, 'Suspended');
  await user.ok('down --keep');
  await user.ok('up').catch(() => {});
  expect((await user.json('get bidder local-1')).status.ready).toBe(false);
  expect(user.remains()).not.toEqual([]);
  await expect.poll(user.remains, { timeout: MINUTE, interval: 200 }).toEqual([]);

  await user.change('pds local', { suspend: false });
  const contract = async () => (await user.json('get contract dev')).status;
  await expect.poll(contract, { interval: 200 }).toMatchObject({ phase: 'Released', reason: 'Expired' });
});

test("an Infra's entry settles for the seller's longest lifetime, unless it has named its own", async () => {
  const user = newUser();
  await user.ok('up --max-lifetime 2h');
  const contracts = [{ name: 'usual' }, { name: 'chosen', ttlSeconds: 9000 }].map((entry) => ({
    ...entry,
    state: 'Requested',
  }));
  const infra = { apiVersion: API_VERSION, kind: 'Infra', metadata: { name: 'shop' }, spec: { contracts } };
  await user.ok('apply -f -', { input: JSON.stringify(infra) });
  const entries = async () => (await user.json('get infra shop')).status?.contracts;
  await expect
    .poll(entries, { interval: 200 })
    .toMatchObject([{ phase: 'Deployed' }, { phase: 'Failed', message: expect.stringContaining('2h') }]);
  const [usual] = await entries();
  expect((await user.json(`get contract ${usual.computeContract}`)).status.ttlSeconds).toBe(7200);
  expect(await user.ok('why infra/shop')).not.toMatch(/drift/i);
});
