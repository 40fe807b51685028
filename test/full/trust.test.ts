import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { Account } from '../../src/atproto/account.ts';
import { Api } from '../../src/client/api.ts';
import { Objects } from '../../src/client/objects.ts';
import { systemClock } from '../../src/host/clock.ts';
import { Relay } from '../../src/kinds/network.ts';
import { Bidder, Requester } from '../../src/kinds/parties.ts';
import { NSID } from '../../src/market/nsid.ts';
import { LocalVault } from '../../src/vault/local-vault.ts';
import { loopbackHttp } from '../support/network.ts';
import { scratch } from '../support/scratch.ts';
import { newUser } from '../support/tender.ts';

async function localMarket() {
  const user = newUser();
  await user.ok('up');
  const { did: bidder } = (await user.json('get bidder local-1')).status;
  const { did: me } = (await user.json('get requester local')).status;
  return { user, bidder, me };
}

/** Runs every `tender vouch` command in what the user was told. */
async function follow(user, told) {
  const commands = [...told.matchAll(/tender (vouch [\w: -]+)/g)].map(([, command]) => command);
  for (const command of new Set(commands)) await user.ok(command);
}

test.each([
  ['yours', ['trusted'], /but you have not vouched for it/],
  ["the bidder's", ['trusting'], /did:plc:\w+ has not vouched for did:plc:\w+\n/],
  ['both', ['trusted', 'trusting'], /has not vouched for did:plc:\w+, and you have not vouched for it/],
])('without a vouch (%s), why and bidders name the commands that mend it', async (_, missing, named) => {
  const { user, bidder, me } = await localMarket();
  const removals = { trusted: bidder, trusting: `${me} --as ${bidder}` };
  await user.ok('run -- true');
  for (const adviser of ['why x', 'bidders']) {
    for (const direction of missing) await user.ok(`vouch ${removals[direction]} --remove`);
    expect(await user.tender(`run --name x --bidder ${bidder} -- true`)).toMatchObject({ code: 125 });
    expect(await user.ok('why x')).toMatch(named);
    // With no vouch of ours, it is the relay that knows of the bidder.
    await expect
      .poll(async () => (await user.json('bidders')).items)
      .toMatchObject([
        {
          trusted: { holds: !missing.includes('trusted') },
          trusting: { holds: !missing.includes('trusting') },
        },
      ]);
    await follow(user, await user.ok(adviser));
    await user.ok('run -- true');
  }
});

test('bidders lists the local market in any workspace, and goes by the policy of a bidder of its own', async () => {
  const { user, bidder, me } = await localMarket();
  const row = new RegExp(
    `^DID +NAME +ONLINE .*\n${bidder} +local-1 +yes +\\d+ +\\d+[MG] +\\d+[MGT] .*namespace.* yes +yes +vouch,relay\n$`,
  );
  expect(await user.ok('bidders')).toMatch(row);
  expect(await user.ok('-n team bidders')).toMatch(row);
  expect(parse(await user.ok('bidders -o yaml'))).toMatchObject({ items: [{ did: bidder }], warnings: [] });

  await user.ok(`-n team vouch ${me} --as ${bidder} --remove`);
  const trusting = async () => (await user.json('bidders')).items[0].trusting;
  expect(await trusting()).toMatchObject({ holds: false });
  await new Objects(new Api({ home: user.home }), Bidder).patch('local-1', { spec: { policy: 'open' } });
  await expect.poll(trusting).toEqual({ policy: 'open', holds: true });
});

test("a peer's offering cannot steer the terminal, forge a row or widen the table", async () => {
  const { user, bidder } = await localMarket();
  const vault = new LocalVault(join(user.home, 'vault'));
  const password = await vault.workspace('default').get({ path: 'accounts/local-1', key: 'password' });
  vault.close();
  const pdsUrl = (await user.json('get pds local')).status.endpoint;
  const account = new Account({
    http: loopbackHttp(),
    clock: systemClock,
    pdsUrl,
    credentials: { did: bidder, password },
  });
  await user.ok('up --bidders 0');
  const flavors = ['\u001b[2J\nforged\u009b\u202e'];
  const createdAt = new Date().toISOString();
  await account.put(NSID.offering, 'self', {
    $type: NSID.offering,
    appliesTo: [NSID.vm],
    maxMem: 'G'.repeat(5000),
    flavors,
    createdAt,
  });

  const table = await user.ok('bidders');
  expect(table).toMatch(/G{21}\.\.\. .* \[2J forged /);
  expect(table).not.toMatch(/[^\P{C}\n]/u);
  for (const [format, read] of [
    ['json', JSON.parse],
    ['yaml', parse],
  ]) {
    const data = await user.ok(`bidders -o ${format}`);
    expect(data).not.toMatch(/[^\P{Cc}\n]/u);
    expect(read(data).items[0].offering.flavors).toEqual(flavors);
  }
});

test('a vouch that cannot be made says why', async () => {
  const { user, me } = await localMarket();
  expect(await user.tender('vouch did:web:shop.test%3A8443')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('cannot be the key of a vouch'),
  });
  expect(await user.tender(`vouch ${me} --as ${me}`)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('no bidder named'),
  });
});

test('associate makes and removes both halves, and vouch takes a handle', async () => {
  const { user, bidder, me } = await localMarket();
  expect(await user.ok('vouch @Local-1.tender.test --remove')).toBe(
    `${me} no longer vouches for ${bidder}\n`,
  );
  await user.ok('vouch me.tender.test --as local-1 --remove');
  const row = async () => (await user.json('bidders')).items.find(({ did }) => did === bidder);

  expect(await user.ok('associate local-1 me --expires 30d')).toMatch(`${me} operates ${bidder} until 2`);
  expect(await user.ok(`associate ${bidder} me.tender.test`)).toBe(`${me} operates ${bidder}\n`);
  expect(await row()).toMatchObject({
    sources: expect.arrayContaining(['agent']),
    trusted: { holds: true },
    trusting: { holds: true },
  });
  await user.ok('run -- true');

  await user.ok('associate local-1 me --remove');
  expect(await user.tender('run -- true')).toMatchObject({ code: 125 });
  for (const [command, said] of [
    ['associate me me', 'one account'],
    ['associate local-9 me', 'neither a DID nor a handle'],
    ['associate local-1 me --remove --expires 1h', 'Leave out --expires'],
    ['vouch nobody.tender.test', 'no account has the handle'],
  ]) {
    expect((await user.tender(command)).stderr).toContain(said);
  }
});

test('a daemon rents by streams alone, shows them, and says when one is down', async () => {
  const { user } = await localMarket();
  const api = new Api({ home: user.home });
  const [bidders, requesters] = [new Objects(api, Bidder), new Objects(api, Requester)];
  await bidders.patch('local-1', { spec: { delivery: 'streams' } });
  await expect.poll(() => user.ok('status')).toContain('names no stream to follow');
  await bidders.patch('local-1', { spec: { relayRefs: [{ name: 'local' }] } });
  await requesters.patch('local', { spec: { delivery: 'streams' } });
  const following = /firehose +Following +http\S+ +up to date/g;
  await expect.poll(async () => (await user.ok('status')).match(following)).toHaveLength(2);

  const file = join(scratch(), 'token');
  writeFileSync(file, 'sesame');
  expect(await user.ok(`run --secret /run/token=${file} -- cat /run/token`)).toBe('sesame');

  await new Objects(api, Relay).patch('local', { spec: { suspend: true } });
  await expect.poll(() => user.ok('status')).toMatch(/firehose +Down/);
});
