import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { newUser } from '../support/tender.ts';
import { noVault, startVault } from '../support/vault-server.ts';

const patiently = (read) => expect.poll(read, { timeout: 90_000, interval: 200 });

describe.skipIf(noVault)('a home on a real Vault', () => {
  let server;
  beforeAll(async () => void (server = await startVault()), 300_000);
  afterAll(() => server?.close());

  /** Unsealed again before the user's own clean-up, which needs it. */
  async function seal() {
    await server.seal();
    onTestFinished(() => server.unseal());
  }
  const leftIn = async (folder) => (await server.call('LIST', `secret/metadata/${folder}`))?.data.keys ?? [];
  const contract = (name, spec) =>
    JSON.stringify({
      apiVersion: 'socialweb.computer/v1alpha1',
      kind: 'ComputeContract',
      metadata: { name },
      spec,
    });

  test('logs in by variables, and leaves the credentials nowhere', async () => {
    const { roleId, secretId } = await server.appRole('home');
    const user = newUser({ env: { VAULT_ROLE_ID: roleId, VAULT_SECRET_ID: secretId, TENDER_DEBUG: '1' } });
    expect(await user.ok(['up', '--vault', `${server.url}/`])).toContain(`secret/tender at ${server.url}`);
    await user.ok('down');
    await user.ok('run --hold --name a --secret /root/a=-', { input: 'swordfish' });
    expect(await user.ok('ssh a -- cat /root/a')).toBe('swordfish');

    const { pid } = await user.json('status');
    const children = readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').split(' ').filter(Boolean);
    const files = [
      ...readdirSync(user.home, { withFileTypes: true }).flatMap((each) =>
        each.isFile() ? join(user.home, each.name) : [],
      ),
      `/proc/${pid}/cmdline`,
      ...children.map((child) => `/proc/${child}/environ`),
    ];
    const shown = [await user.ok('status -o json'), ...files.map((file) => readFileSync(file, 'latin1'))];
    expect(
      shown.filter((text) => [roleId, secretId, 'hvs.', 'swordfish'].some((word) => text.includes(word))),
    ).toEqual([]);
    expect(existsSync(join(user.home, 'vault'))).toBe(false);
  });

  test('moves to the server and back with its secrets and its machine, or stays where it is', async () => {
    const [user, stranger, flags] = [newUser(), newUser(), await server.flags('moved')];
    const refusal = async (who, args) => {
      const { code, stderr } = await who.tender(['up', ...args]);
      expect(code).not.toBe(0);
      return stderr;
    };
    await user.ok('secret set shop /root/a=-', { input: 'swordfish' });
    await user.ok('run --hold --name kept');
    expect(await refusal(user, flags)).toContain('tender down --keep');
    await user.ok('down --keep');
    expect(await refusal(user, [...flags, '--vault-prefix', 'denied'])).toContain(
      "so the secrets stay in the home's own vault",
    );

    await user.ok(['up', ...flags]);
    await user.ok(['up', ...flags]);
    expect(existsSync(join(user.home, 'vault'))).toBe(false);
    expect(await user.ok('ssh kept -- echo in')).toBe('in\n');

    expect(await refusal(stranger, flags)).toContain("another home's secrets");
    await stranger.ok('up');
    await stranger.ok('down');
    expect(await refusal(stranger, flags)).toContain('another secret is already at');

    await user.ok('down --keep');
    await user.ok('up --vault local');
    await seal();
    await user.ok('apply --wait -f -', { input: contract('later', { secretsRef: { path: 'shop' } }) });
    expect(await user.ok('ssh later -- cat /root/a')).toBe('swordfish');
    await user.ok('release kept');
  });

  test('a seal amid rentals and releases delays them, says so, and fails none', async () => {
    const user = newUser();
    await user.ok(['up', ...(await server.flags('sealed'))]);
    await user.ok('secret set shop /root/a=-', { input: 'swordfish' });
    await user.ok('run --hold --name plain');
    await user.ok('run --hold --name secret --secret /root/a=-', { input: 'x' });
    const names = ['a', 'b', 'c', 'd'];
    const spec = { secretsRef: { path: 'shop' }, vmReadyTimeoutSec: 10 };
    const states = async () =>
      Object.fromEntries(
        (await user.json('get contracts')).items.map(({ metadata, status }) => [metadata.name, status]),
      );
    await user.ok('apply -f -', { input: names.map((name) => contract(name, spec)).join('\n---\n') });
    await expect
      .poll(() => leftIn('sealed/default/guests'), { interval: 1 })
      .toSatisfy(({ length }) => length > 2);
    await seal();
    const sealedAt = Date.now();

    const run = user.tender('run --name late --secret /root/a=- -- cat /root/a', { input: 'tuna' });
    const release = user.tender('release secret');
    await user.ok('release plain');
    await Promise.all([run.said('is sealed'), release.said('is sealed')]);
    for (const command of ['status', 'why contract/late', 'doctor', 'secret list']) {
      const { stdout, stderr } = await user.tender(command);
      expect(stdout + stderr, command).toMatch(/is sealed[^]*operator unseal/);
    }
    // Past the time that the guests have to get ready.
    await patiently(() => Date.now() - sealedAt).toBeGreaterThan(12_000);
    const during = await states();
    expect(
      names.filter((name) => during[name].contract?.receipt && during[name].reason === 'VaultSealed'),
    ).not.toEqual([]);

    await server.unseal();
    expect(await run).toMatchObject({ code: 0, stdout: 'tuna' });
    expect(await release).toMatchObject({ code: 0 });
    await patiently(async () =>
      Object.values(await states())
        .map(({ phase }) => phase)
        .toSorted(),
    ).toEqual([...names.map(() => 'Held'), ...Array(3).fill('Released')]);
    expect(await user.ok('ssh d -- cat /root/a')).toBe('swordfish');
    await patiently(() => leftIn('sealed/default/guests')).toHaveLength(names.length);
    expect(await leftIn('sealed/default/rentals')).toEqual([]);
  });

  test('a daemon starts while the vault is down, and takes up its work when that is back', async () => {
    const user = newUser();
    await user.ok(['up', ...(await server.flags('down'))]);
    await user.ok('run --hold --name kept');
    await user.change('requester local', { restartPolicy: 'Never' });
    await user.ok('down --keep');
    await server.stop();

    const runs = ['default', 'other'].map((workspace) =>
      user.tender(`run -n ${workspace} --secret /root/a=- -- cat /root/a`, { input: workspace }),
    );
    try {
      await Promise.all(runs.map((run) => run.said('cannot reach the vault')));
      runs.push(user.tender('release kept'));
      expect(await user.ok('status')).toMatch(/pds\/local +Starting .*cannot reach the vault/);
      expect(await user.ok('up')).toContain('Whatever needs a secret waits');
    } finally {
      await server.start();
      await server.unseal();
    }
    expect(await Promise.all(runs)).toMatchObject([
      { code: 0, stdout: 'default' },
      { code: 0, stdout: 'other' },
      { code: 0 },
    ]);
    expect((await user.json('get pds local')).status.restarts).toBe(0);
  });

  test('in the foreground it waits for the vault, and can be stopped meanwhile', async () => {
    const user = newUser();
    await user.ok(['up', ...(await server.flags('attached'))]);
    await user.ok('down');
    await seal();
    const up = user.tender('up --foreground');
    await up.said('Whatever needs a secret waits');
    up.child.kill('SIGTERM');
    expect(await up).toMatchObject({ code: 0 });
    expect(await user.json('status')).toMatchObject({ running: false });
  });
});

test.each([
  ['--vault https://me:hush@127.0.0.1', 'no user or query'],
  ['--vault http://127.0.0.1:1 --vault-token-file hush', 'names no lasting file'],
  ['--vault http://127.0.0.1:1 --vault-prefix a/../b', 'words joined'],
  ['--vault-mount kv', '--vault URL'],
])('"up %s" is refused, and quotes no credential', async (flags, said) => {
  const { code, stderr } = await newUser().tender(`up ${flags}`);
  expect([code, stderr]).toEqual([2, expect.stringContaining(said)]);
  expect(stderr).not.toContain('hush');
});
