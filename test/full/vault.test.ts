import { readFileSync, writeFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { SECOND, systemClock } from '../../src/host/clock.ts';
import { Outage } from '../../src/host/errors.ts';
import { issue, newKey } from '../../src/vault/certificates.ts';
import { vaultPolicy } from '../../src/vault/policy.ts';
import { ServerVault } from '../../src/vault/server/server-vault.ts';
import { selfSign } from '../../src/vault/x509.ts';
import { FakeClock } from '../support/clock.ts';
import { log } from '../support/log.ts';
import { noVault, startVault } from '../support/vault-server.ts';
import { vaultSuite } from '../support/vault-suite.ts';

const ref = { path: 'shop' };

test('the policy in the docs is the one that these tests run under', () => {
  const page = readFileSync(new URL('../../docs/vault.md', import.meta.url), 'utf8');
  expect(page).toContain(vaultPolicy({ mount: 'secret', prefix: 'tender' }));
});

describe.skipIf(noVault)('on a real Vault, over TLS with a private authority', () => {
  let server, caFile, token;
  let prefixes = 0;

  beforeAll(async () => {
    const key = newKey();
    const ca = { key, cert: await selfSign('test', key, Date.now()) };
    const leaf = await issue(ca, { name: 'vault', uses: ['serverAuth'], hosts: ['127.0.0.1'] }, Date.now());
    server = await startVault({ tls: { ...leaf, ca: ca.cert } });
    [caFile, token] = [server.file('ca.pem', ca.cert), await server.token()];
  }, 300_000);
  afterAll(() => server?.close());

  async function open({ env = { VAULT_TOKEN: token }, clock = systemClock, id, ...fields } = {}) {
    const place = { url: server.url, mount: 'secret', prefix: `tender/${++prefixes}`, caFile, ...fields };
    const vault = await ServerVault.open({ server: place, id, env, clock, log });
    onTestFinished(() => vault.close());
    return Object.assign(vault, { prefix: place.prefix, secrets: vault.workspace('one') });
  }
  const tokenCount = async () => (await server.call('LIST', 'auth/token/accessors')).data.keys.length;

  vaultSuite(open);

  test('processes that race agree on one secret, and lose no key', async () => {
    const vaults = await Promise.all([1, 2, 3, 4].map(() => open({ prefix: 'tender/race' })));
    expect(new Set(vaults.map(({ id }) => id)).size).toBe(1);
    const made = await Promise.all(vaults.map(({ secrets }, n) => secrets.ensure(ref, () => `${n}`)));
    await Promise.all(vaults.map(({ secrets }, n) => secrets.put({ ...ref, key: `${n}` }, 'x')));
    expect(new Set(made).size).toBe(1);
    expect(await vaults[0].secrets.list()).toHaveLength(5);
  });

  test('a removal leaves no version to bring back', async () => {
    const { secrets, prefix } = await open();
    for (const value of ['old', 'new']) await secrets.put(ref, value);
    const versions = async () =>
      (await server.call('GET', `secret/metadata/${prefix}/one/shop`))?.data.versions;
    expect(Object.keys(await versions())).toEqual(['1', '2']);
    await secrets.remove(ref.path);
    expect(await versions()).toBeUndefined();
  });

  test("an operator's own writes and soft deletes are understood", async () => {
    const { secrets, prefix } = await open();
    const path = `secret/data/${prefix}/one/shop`;
    await server.call('POST', path, { data: { value: [{ path: '/a' }] } });
    expect(await secrets.get(ref)).toBe('[{"path":"/a"}]');
    await server.call('DELETE', path);
    expect([await secrets.get(ref), await secrets.list()]).toEqual([undefined, []]);
    expect(await secrets.ensure(ref, () => 'again')).toBe('again');
  });

  test('a secret that is too large for the server is no outage', async () => {
    const { secrets, health } = await open();
    await expect(secrets.put(ref, 'x'.repeat(2 ** 21))).rejects.toThrow('takes no secret this large');
    expect(health.outage).toBeUndefined();
  });

  test('another mount works, though it insists on check-and-set', async () => {
    const place = { mount: 'teams/kv', prefix: 'a/b' };
    await server.call('POST', 'sys/mounts/teams/kv', { type: 'kv', options: { version: '2' } });
    await expect.poll(() => server.call('POST', 'teams/kv/config', { cas_required: true })).toBeDefined();
    await server.call('PUT', 'sys/policies/acl/teams', { policy: vaultPolicy(place) });
    const { secrets } = await open({
      ...place,
      env: { BAO_TOKEN: await server.token({ policies: ['teams'] }) },
    });
    for (const value of ['old', 'new']) await secrets.put(ref, value);
    expect((await server.call('GET', 'teams/kv/data/a/b/one/shop')).data.data).toEqual({ value: 'new' });
  });

  test('what is set up wrongly is named, and never passes for an empty vault', async () => {
    await server.call('POST', 'sys/mounts/old', { type: 'kv' });
    const policy = ['old', 'none'].map((mount) => vaultPolicy({ mount, prefix: 'tender' })).join('');
    const readOnly = vaultPolicy({ mount: 'secret', prefix: 'tender' }).replace(', "delete"', '');
    await server.call('PUT', 'sys/policies/acl/wrong', { policy: policy + readOnly });
    const env = { VAULT_TOKEN: await server.token({ policies: ['wrong'] }) };
    const { roleId } = await server.appRole('wrong');
    for (const [options, message] of [
      [{ env, mount: 'none' }, 'no KV version 2 engine at none'],
      [{ env, mount: 'old' }, 'no KV version 2 engine at old'],
      [{ env }, 'denies access'],
      [{ prefix: 'elsewhere' }, 'denies access to secret/elsewhere'],
      [{ env: {} }, 'no token or AppRole'],
      [{ env: { VAULT_TOKEN: 'hush' } }, 'does not take the token'],
      [{ env: { VAULT_ROLE_ID: roleId, VAULT_SECRET_ID: 'hush' } }, 'refuses the AppRole login'],
      [{ tokenFile: server.file('two-words', 'hush hush') }, 'does not hold one word'],
      [{ caFile: undefined }, 'cannot reach'],
      [{ url: server.url.replace('https', 'http') }, 'no reply of OpenBao or Vault'],
      [{ id: 'another' }, "does not hold this home's secrets"],
    ]) {
      const { secrets, health } = await open(options);
      await expect(secrets.get(ref)).rejects.toThrow(message);
      expect(JSON.stringify(health.outage.explanation)).not.toContain('hush');
    }
  });

  test('the authority may come from a variable', async () => {
    const { health } = await open({ caFile: undefined, env: { VAULT_TOKEN: token, VAULT_CACERT: caFile } });
    expect(health.outage).toBeUndefined();
  });

  test('a token is renewed at half its life, though nothing uses it', async () => {
    const [clock, short] = [new FakeClock(), await server.token({ period: '10s' })];
    await open({ clock, env: { VAULT_TOKEN: short } });
    const renewed = async () =>
      (await server.call('POST', 'auth/token/lookup', { token: short })).data.last_renewal_time;
    expect(await renewed()).toBeUndefined();
    await clock.advance(5 * SECOND);
    await expect.poll(renewed).toBeDefined();
  });

  test('a token that has ended is an outage, until its file has another', async () => {
    const first = await server.token();
    const tokenFile = server.file('rotated', `${first}\n`);
    const { secrets, health } = await open({ tokenFile });
    await server.call('POST', 'auth/token/revoke', { token: first });
    await expect(secrets.put(ref, 'x')).rejects.toMatchObject({ reason: 'VaultDenied' });
    writeFileSync(tokenFile, await server.token());
    await health.check();
    await secrets.put(ref, 'x');
  });

  test('an AppRole logs in again, once for all callers, when its token has expired', async () => {
    const { roleId, secretId } = await server.appRole('brief', {
      token_ttl: 2,
      token_max_ttl: 2,
      secret_id_num_uses: 2,
    });
    const before = await tokenCount();
    const files = { roleIdFile: server.file('role', roleId), secretIdFile: server.file('secret', secretId) };
    const { secrets } = await open({ ...files, clock: new FakeClock() });
    await secrets.put(ref, 'x');
    await expect.poll(tokenCount, { interval: 100 }).toBeLessThanOrEqual(before);
    expect(new Set(await Promise.all([1, 2, 3, 4].map(() => secrets.get(ref))))).toEqual(new Set('x'));
  });

  test("an AppRole logs in again before its token's greatest age, and not for a denial", async () => {
    const { roleId, secretId } = await server.appRole('aging', {
      token_ttl: 6,
      token_max_ttl: 6,
      secret_id_num_uses: 9,
    });
    const env = { BAO_ROLE_ID: roleId, BAO_SECRET_ID: secretId };
    const usesLeft = async () =>
      (await server.call('POST', 'auth/approle/role/aging/secret-id/lookup', { secret_id: secretId })).data
        .secret_id_num_uses;
    const denied = await open({ env, prefix: 'elsewhere', clock: new FakeClock() });
    await denied.health.check();
    expect(await usesLeft()).toBe(8);
    const { health } = await open({ env });
    const since = health.steadySince;
    await expect.poll(usesLeft, { interval: 100, timeout: 5500 }).toBe(6);
    expect(health.steadySince).toBe(since);
  });

  test.each([
    ['sealed', 'VaultSealed', () => server.seal(), () => server.unseal()],
    ['stopped', 'VaultUnreachable', () => server.stop(), () => server.start().then(server.unseal)],
    ['silent', 'VaultUnreachable', () => server.signal('SIGSTOP'), () => server.signal('SIGCONT')],
  ])('a vault that is %s is an outage, whose end is noticed', async (_, reason, begin, end) => {
    const { secrets, health } = await open();
    await secrets.put(ref, 'x');
    await begin();
    const calls = [secrets.get(ref), secrets.ensure(ref, () => 'y'), secrets.list(), secrets.remove('other')];
    const errors = (await Promise.allSettled(calls)).map((each) => each.reason);
    const endedAt = Date.now();
    await end();
    for (const error of errors) expect(error).toBeInstanceOf(Outage);
    expect(errors[0].reason).toBe(reason);
    await errors[0].over;
    expect(await secrets.get(ref)).toBe('x');
    expect(health.steadySince).toBeGreaterThanOrEqual(endedAt);
  });

  test('a vault that has been emptied is not taken for ours', async () => {
    const { secrets, health, prefix } = await open();
    await server.call('DELETE', `secret/metadata/${prefix}/_tender`);
    await health.check();
    await expect(secrets.ensure(ref, () => 'a new key')).rejects.toMatchObject({ reason: 'VaultReplaced' });
  });
});
