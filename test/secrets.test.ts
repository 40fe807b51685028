import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Api } from '../src/client/api.ts';
import { contractsOf, objectsOf } from '../src/client/objects.ts';
import { LocalVault } from '../src/vault/local-vault.ts';
import { newUser } from './support/tender.ts';

const VALUE = 's3cret-value';

function userWith(files) {
  const user = newUser();
  for (const [name, content] of Object.entries(files)) writeFileSync(join(user.cwd, name), content);
  return user;
}

async function vaultPaths({ home }, prefix) {
  const vault = new LocalVault(join(home, 'vault'));
  const places = await vault.workspace('default').list();
  vault.close();
  return places.map(({ path }) => path).filter((path) => path.startsWith(prefix));
}

test('secrets are in place before any user data, are readable nowhere else, and go with the contract', async () => {
  const binary = randomBytes(700_000);
  const user = userWith({ binary, init: '#cloud-config\nbootcmd:\n  - cp /etc/shop/token /root/seen\n' });
  const flags = '--user-data init --secret /etc/shop/token=- --secret /root/key=binary';
  await user.ok(`run --hold --name a ${flags}`, { input: VALUE });
  const script = 'cat /root/seen; stat -c " %a %u" /etc/shop/token; base64 -w0 /root/key';
  const shown = await user.ok(['ssh', 'a', '--', 'sh', '-c', script]);
  expect(shown === `${VALUE} 600 0\n${binary.toString('base64')}`, shown.slice(0, 80)).toBe(true);
  expect((await user.json('get contract a')).status.secretsFetchedAt).toBeDefined();

  const leaks = readdirSync(user.home, { recursive: true }).filter((name) => {
    const path = join(user.home, name);
    if (/^machines\/.*(?<!\.log|\.json)$/.test(name) || !statSync(path).isFile()) return false;
    return [VALUE, btoa(VALUE), binary.toString('base64', 0, 30)].some((text) =>
      readFileSync(path).includes(text),
    );
  });
  expect(leaks).toEqual([]);

  expect(await vaultPaths(user, 'rentals/')).toHaveLength(1);
  await user.ok('release a');
  expect(await vaultPaths(user, 'rentals/')).toEqual([]);
});

test('a secret that cannot be written fails the rental, and says which', async () => {
  const user = userWith({ token: VALUE });
  const { code, stderr } = await user.tender('run --secret /root=token -- true');
  expect(code).toBe(125);
  expect(stderr).toContain('the guest cannot write /root: E');
  await expect.poll(user.phases).toEqual(['Failed']);
  expect(await vaultPaths(user, 'rentals/')).toEqual([]);
});

test('a guest that is refused its secrets ends at once', async () => {
  const user = userWith({ token: VALUE });
  await user.ok('up');
  const api = new Api({ home: user.home });
  await objectsOf(api, 'guestcontrolplanes').patch('local', { spec: { allowedHosts: [] } });
  await expect
    .poll(async () => (await user.json('get guestcontrolplanes local')).status)
    .toMatchObject({ ready: true, observedGeneration: 2 });
  const { code, stderr } = await user.tender('run --secret /root/token=token -- true');
  expect(code).toBe(125);
  expect(stderr).toContain('did not fetch its secrets');
  expect((await user.json('get contracts')).items[0].status.contract.termination.reason).toBe(
    'guest_poweroff',
  );
});

test('a guest goes on asking while the daemon is dead, and a killed client leaves no bundle', async () => {
  const user = userWith({ token: VALUE });
  const run = user.tender('run --name a --secret /root/token=token -- sh', { input: null });
  run.child.stdin.write('echo ready\n');
  await run.said('ready');
  const [, url, audience] = /(http:[^ ']*getSecrets\/a)\W+(api:[^ ']*)/.exec(
    await user.ok('ssh a -- cat /var/lib/tender/bootcmd'),
  );
  await user.ok('secret set shop /root/token=token');
  const spec = { secretsRef: { path: 'shop' } };
  await contractsOf(new Api({ home: user.home })).create({ metadata: { name: 'b' }, spec });
  await user.ok('ssh b -- true');
  const stolen = await user.tender(['ssh', 'b', '--', 'tender-guest', 'secrets', url, audience]);
  expect(stolen).toMatchObject({ code: 1, stderr: expect.stringContaining('403') });

  const again = 'rm /root/token; (while sh /var/lib/tender/bootcmd; do :; done) >/dev/null 2>&1 </dev/null &';
  await user.ok(['ssh', 'b', '--', 'setsid', 'sh', '-c', again]);
  await user.killDaemon();
  run.child.kill('SIGKILL');
  await user.ok('secret set shop /root/later=token');
  await expect.poll(async () => (await user.tender('ssh b -- cat /root/later')).stdout).toBe(VALUE);
  await expect.poll(user.phases, { interval: 300 }).toEqual(['Released', 'Held']);
  expect(await vaultPaths(user, 'rentals/')).toEqual([]);
});

test("secrets are set, listed without values and deleted, and Tender's own are out of reach", async () => {
  const user = userWith({ token: VALUE });
  await user.ok('secret set shop/db /a=token /b=token');
  await user.ok('secret set piped', { input: JSON.stringify([{ path: '/c', value: VALUE }]) });
  expect((await user.json('secret list')).items).toEqual([
    { name: 'piped', key: 'bundle', files: ['/c'] },
    { name: 'shop/db', key: 'bundle', files: ['/a', '/b'] },
  ]);
  await user.ok('secret delete piped');
  expect(await user.ok('secret list')).toBe('NAME      KEY      FILES\nshop/db   bundle   /a, /b\n');

  const refused = [
    ['secret delete piped', 1, 'no secret named'],
    ['secret delete accounts/me', 2, "Tender's own"],
    ['secret delete network/authority', 2, "Tender's own"],
    ['secret set pds/local /a=token', 2, "Tender's own"],
    ['secret set x/../pds/local /a=token', 2, 'cannot be the name'],
    ['secret set x -f token', 2, 'not a JSON array'],
    ['secret set', 2, 'missing required argument'],
    [`run --secret /a=${VALUE}`, 2, 'cannot read the file for /a'],
    [`run --secret ${VALUE}`, 2, 'PATH=FILE'],
  ];
  for (const [line, code, words] of refused) {
    const result = await user.tender(line);
    expect(result, line).toMatchObject({ code, stderr: expect.stringContaining(words) });
    expect(result.stderr).not.toContain(VALUE);
  }
});
