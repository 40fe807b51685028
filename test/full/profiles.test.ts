import { execSync, spawnSync } from 'node:child_process';
import { appendFileSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { findProgram } from '../../src/host/programs.ts';
import { canTest } from '../support/guests.ts';
import { canMakeHosts, makeHosts } from '../support/hosts.ts';
import { scratch } from '../support/scratch.ts';
import { checkout, newUser, ONLY_PROGRESS } from '../support/tender.ts';

const RELEASED = 'cb286a7';

const endpoints = async (user) =>
  Object.fromEntries(
    (await user.json('status')).components.map(({ kind, name, endpoint }) => [`${kind}/${name}`, endpoint]),
  );

async function expectFailure(user, args, code, message) {
  expect(await user.tender(args)).toMatchObject({ code, stderr: expect.stringMatching(message) });
}

describe.runIf(canMakeHosts())('three hosts, two of them behind NAT', () => {
  test.each(['xrpc', 'streams'])('rent, ssh, fetch a secret and release by %s alone', async (delivery) => {
    const hosts = await makeHosts();
    const server = (await hosts.host()).newUser();
    const [seller, renter] = [
      (await hosts.hostBehindNat()).newUser(),
      (await hosts.hostBehindNat()).newUser(),
    ];
    expect(await server.ok('up --profile network')).toMatch(/firewall.*\(plc\).*\d+-\d+ \(members\)/);
    await seller.ok('join', { input: await server.ok('invite') });
    await seller.ok(`up --profile bidder --shared-kernel trusted --delivery ${delivery}`);
    await renter.ok('join', { input: await seller.ok('invite') });
    await renter.ok(`up --profile requester --delivery ${delivery}`);
    expect((await seller.json('get bidder market')).spec.delivery).toBe(delivery);
    expect((await renter.json('get requester market')).spec.delivery).toBe(delivery);

    writeFileSync(join(renter.cwd, 'token'), 'hush');
    await renter.ok('run --hold --name dev --secret /run/token=token');
    expect(await renter.ok('ssh dev -- cat /run/token')).toBe('hush');
    expect(seller.remains()).not.toEqual([]);
    await expectFailure(seller, 'up --profile requester', 1, /guests run here[^]*tender drain/);
    await renter.ok('release dev');
    expect(seller.remains()).toEqual([]);
  });
});

test('a home goes back and forth between markets, and loses nothing', async () => {
  const user = newUser();
  const network = 'up --profile network,bidder --address 127.0.0.1 --cpus 1';
  await expectFailure(user, 'up --profile bidder', 1, /tender join.*tender login/);
  await user.ok('up --bidders 2');
  const local = await endpoints(user);
  await user.ok('run --hold --name dev');
  await expectFailure(user, network, 1, /while it rents machines: dev/);
  await user.ok('release dev');

  expect((await user.tender(network)).stderr).toContain('Public: user data');
  const outside = await endpoints(user);
  expect(Object.keys(outside).join()).not.toContain('local');
  const { spec } = await user.json('get bidder market');
  expect(spec).toMatchObject({ overcommit: { mem: 1 }, sharedKernel: 'Operator', sandboxes: 'Operator' });
  await expectFailure(user, 'up --address 127.0.0.2', 1, /know it by the address 127.0.0.1[^]*--move/);

  await user.ok('up --profile local');
  expect(await endpoints(user)).toEqual(local);
  await user.ok('down');
  expect((await user.tender('run -- true')).stderr).toContain('started the local market');
  expect(await user.tender('up --profile network,bidder')).toMatchObject({ code: 0, stderr: ONLY_PROGRESS });
  await user.ok('up --profile bidder');
  expect(await endpoints(user)).toEqual(outside);
  await user.killDaemon();
  expect(await user.ok('-n other run -- echo hi')).toBe('hi\n');
  expect(await user.json('status')).toMatchObject({ profiles: ['network', 'bidder'], automatic: false });
  expect((await user.json('get bidder market')).spec.capacity.cpus).toBe(1);
});

// A running machine cannot be stored, so this builds the old version.
const hasHistory = spawnSync('git', ['cat-file', '-e', RELEASED], { cwd: checkout }).status === 0;

test.runIf(hasHistory)('a home of the released version opens with its machine', async () => {
  const dir = scratch();
  symlinkSync(join(checkout, 'node_modules'), join(dir, 'node_modules'));
  execSync(`git archive ${RELEASED} | tar -x -C "$DIR" && cd "$DIR" && node scripts/build.mjs`, {
    cwd: checkout,
    env: { ...process.env, DIR: dir },
  });
  const user = newUser();
  for (const args of ['run --hold --name dev', 'down --keep'])
    expect((await user.exec([process.execPath, join(dir, 'dist/tender.cjs'), ...args.split(' ')])).code).toBe(
      0,
    );
  expect(await user.ok('ssh dev -- echo hi')).toBe('hi\n');
  await user.ok('release dev');
  await user.ok('verify dev');
});

test('a config file is written again only while it is unedited', async () => {
  const user = newUser();
  await user.ok('config --write --profile bidder');
  await user.ok('config --write');
  const file = join(user.home, 'config.yaml');
  appendFileSync(file, 'cpus: 1\n');
  await expectFailure(user, 'config --write', 1, /has been edited/);
  expect(readFileSync(file, 'utf8')).toContain('\ncpus: 1\n');
});

test.runIf(canTest(findProgram('systemd-analyze') ? [] : ['systemd-analyze']))(
  'systemd accepts the unit',
  async () => {
    const user = newUser({ homeName: 'a "b" 100% $c' });
    const [, file] = /^Wrote (\S+)\. /.exec(await user.ok('service --install --profile bidder'));
    expect(readFileSync(file, 'utf8')).toContain(String.raw`/a \"b\" 100%% $c"`);
    const { code, stderr } = await user.exec(['systemd-analyze', 'verify', file]);
    expect({ code, faults: stderr.replace(/.*DelegateSubgroup.*\n/, '') }).toEqual({ code: 0, faults: '' });
  },
);
