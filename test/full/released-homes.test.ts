import { X509Certificate } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { HOUR } from '../../src/host/clock.ts';
import { API_VERSION } from '../../src/kinds/names.ts';
import { canOpenHomes, openReleasedHome, RELEASES, saidBy } from '../support/released-home.ts';

const YEAR = 365 * 24 * HOUR;

/** A later release may add fields, and write the object again. */
const stored = ({ metadata: { namespace, name, uid }, spec, status }) => ({
  metadata: { namespace, name, uid },
  spec,
  status,
});
const trust = ({ did, trusted, trusting }) => [did, trusted.holds, trusting.holds];
const named = ({ items }, name) => items.find(({ metadata }) => metadata.name === name);

/** All that does not lapse with time. */
async function expectLasting(user, said) {
  const kept = stored(named(said['get contracts -A'], 'kept'));
  expect(await user.json('get contract kept')).toMatchObject(kept);
  await user.ok('verify kept');
  await user.ok('verify --file records.json');
  expect(await user.json('usage')).toMatchObject({ complete: true, accounts: said.usage.accounts });
  const status = { contracts: [{ phase: 'Released' }, { phase: 'Staged' }] };
  expect(await user.json('get infra shop')).toMatchObject({ ...stored(said['get infra shop']), status });
  expect(await user.json('secret list')).toMatchObject(said['secret list']);

  const { did, endpoint } = said['get requester local'].status;
  expect(await user.json('whoami')).toMatchObject({ did, works: true });
  expect((await user.json('get requester local')).status.endpoint).toBe(endpoint);
  expect((await user.json('bidders')).items.map(trust)).toEqual(said.bidders.items.map(trust));
  expect((await user.json('get bidder local-1')).spec.maxConcurrentGuests).toBe(7);
}

async function expectToRent(user) {
  const spec = { secretsRef: { path: 'shop' } };
  const contract = { apiVersion: API_VERSION, kind: 'ComputeContract', metadata: { name: 'new' }, spec };
  await user.ok('apply --wait -f -', { input: JSON.stringify(contract) });
  expect(await user.ok('ssh new -- cat /etc/token')).toBe('not a real token');
  await user.ok('release new');
  await user.ok('verify new');
  expect(await user.ok('-n team run -- echo hi')).toBe('hi\n');
}

async function expectWhole(user, said) {
  const contracts = said['get contracts -A'].items;
  expect((await user.json('get contracts -A')).items).toMatchObject(contracts.map(stored));
  expect(await user.json('get infra shop')).toMatchObject(stored(said['get infra shop']));
  for (const args of ['verify passing', 'verify shop/web', '-n team verify elsewhere']) await user.ok(args);
  expect(await user.json('kubeconfig list')).toMatchObject(said['kubeconfig list'] ?? { items: [] });
  await expectLasting(user, said);
  await expectToRent(user);
}

/** When the authority of a new kubeconfig expires, and the certificate that its server shows. */
async function certificateEnds(user) {
  const { cluster } = parse(await user.ok('kubeconfig')).clusters[0];
  const script = `const socket = tls.connect(${new URL(cluster.server).port}, '127.0.0.1', { rejectUnauthorized: false },
    () => { console.log(socket.getPeerCertificate().valid_to); socket.destroy(); })`;
  const served = await user.exec([...user.argv.slice(0, -1), '-e', script]);
  const authority = new X509Certificate(Buffer.from(cluster['certificate-authority-data'], 'base64'));
  return [authority.validTo, served.stdout].map(Date.parse);
}

describe.runIf(canOpenHomes()).each(RELEASES)('a home that %s made', (release) => {
  const { local, network, hasBackup, madeAt } = saidBy(release);

  test('is whole an hour later', async () => {
    await expectWhole(await openReleasedHome(release, { ageMs: HOUR }), local);
  });

  test.runIf(hasBackup)('is whole when it is restored from its backup', async () => {
    await expectWhole(await openReleasedHome(release, { ageMs: HOUR, restored: true }), local);
  });

  test('has lost only what was due to go, thirty years later', async () => {
    const user = await openReleasedHome(release, { ageMs: 30 * YEAR });
    const names = async () =>
      (await user.json('get contracts -A')).items.map(({ metadata }) => metadata.name);
    await expect.poll(names).toEqual(['kept']);
    expect((await user.json('kubeconfig list')).items).toEqual([]);
    await expectLasting(user, local);
    await expectToRent(user);
    for (const end of await certificateEnds(user))
      expect(end).toBeGreaterThan(Date.parse(madeAt) + 31 * YEAR);
  });

  // By the real clock, since that is the one that TLS goes by.
  test('runs a private market today, as the same one if it had one, and comes back', async () => {
    const user = await openReleasedHome(release);
    await user.ok('up --profile network,bidder --address 127.0.0.1 --shared-kernel trusted');
    expect(await user.json('whoami')).toMatchObject({ ...network?.whoami, works: true });
    expect(await user.json('usage')).toMatchObject(network ? { accounts: network.usage.accounts } : {});
    expect(await user.ok('run -- echo hi')).toBe('hi\n');
    await user.ok('up --profile local');
    await expectLasting(user, local);
  });
});
