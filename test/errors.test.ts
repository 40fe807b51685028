import { once } from 'node:events';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { Api } from '../src/client/api.ts';
import { contractsOf, objectsOf } from '../src/client/objects.ts';
import { newUser } from './support/tender.ts';

/** Runs a rental that must fail, and returns its reason and what the user was told. */
async function refusal(user, flags = '') {
  const { code, stdout, stderr } = await user.tender(`run -q --name x ${flags}-- true`);
  expect({ code, stdout }).toEqual({ code: 125, stdout: '' });
  const { phase, reason } = (await user.json('get contract x')).status;
  expect(phase).toBe('Failed');
  return `${reason} ${stderr}`;
}

/** The command that a message tells the user to run. */
const advice = (told) => /: tender (.*)\n$/.exec(told)[1];

test('each way that the market can say no has its own reason, and advice that works', async () => {
  const user = newUser();
  await user.ok('up --max-guests 1');
  const { did: bidder } = (await user.json('get bidder local-1')).status;
  const { did: me } = (await user.json('get requester local')).status;

  expect(await refusal(user, '--mem 900T ')).toMatch(
    /^TooLarge .*offers at most \d+G of memory\n.*Ask for less/,
  );
  expect(await refusal(user, `--deny ${bidder} `)).toMatch(/^Denied .*deny list/);
  expect(await refusal(user, '--bidder did:plc:aaaaaaaaaaaaaaaaaaaaaaaa ')).toMatch(/^NoBidders /);

  for (const removal of [bidder, `${me} --as local-1`]) {
    await user.ok(`vouch ${removal} --remove`);
    const told = await refusal(user);
    expect(told).toMatch(/^Untrusted .*not vouched/);
    await user.ok(advice(told));
  }

  await user.ok('run --hold --name a');
  expect(await refusal(user)).toMatch(/^Full .*\n.*Release a machine/);
  expect(await user.tender('up --bidders 0')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('still runs machines'),
  });
  await user.ok('release a');

  await user.ok('up --bidders 0');
  const told = await refusal(user);
  expect(told).toMatch(/^NoBidders tender: no bidder is online/);
  expect(await user.ok('why x')).toContain('tender up --bidders 1');
  await user.ok(advice(told));
  await user.ok('run -- true');
});

test('with several bidders, a pin or a deny list decides who wins', async () => {
  const user = newUser();
  await user.ok('up --bidders 3');
  const [a, b, c] = (await user.json('get bidders')).items.map(({ status }) => status.did);
  expect((await user.tender(`run --bidder ${b} -- true`)).stderr).toContain(`chose the bid of ${b}`);
  expect((await user.tender(`run --deny ${a} --deny ${b} -- true`)).stderr).toContain(
    `chose the bid of ${c}`,
  );
});

test.each([
  ['run --mem lots', /'lots' is invalid. Give a size such as 512M or 4G/],
  ['run --cpus 1.5', /whole number/],
  ['run --ttl soon', /such as 90s/],
  ['run --name Bad_Name', /lower-case/],
  ['run --env 1=2', /NAME=VALUE/],
  ['run --copy nowhere', /folder that exists/],
  ['run --user-data nowhere', /no such file/],
  ['run --bidder alice', /Give a DID/],
  ['run -n ../other', /name of a workspace/],
  ['run --copy /dev/null/x', /folder that exists/],
  ['run echo -n hi', /whose flags follow "echo"\n.*"--"/],
  ['ssh a ls -t', /whose flags follow "ls"/],
  ['release ..', /not the name of an object/],
  ['rnu', /Did you mean run/],
  ['run --hodl', /Did you mean --hold/],
  ['cluster craete a', /Did you mean create/],
  ['invite lsit', /unknown command 'lsit'\n.*Did you mean list/],
  ['members ad ann', /Did you mean add/],
  ['down --keep --release', /cannot be used with/],
  ['verify', /name or --file/],
])('"tender %s" is refused before anything starts', async (args, message) => {
  const user = newUser();
  const { code, stderr } = await user.tender(args);
  expect([code, stderr]).toEqual([2, expect.stringMatching(message)]);
  expect(existsSync(user.home)).toBe(false);
});

test('a command that is too long for ssh is refused before anything starts, and one just short of that runs', async () => {
  const user = newUser();
  const echo = (length) => user.tender(['run', '-q', '--', 'echo', 'x'.repeat(length)]);
  expect(await echo(32_768)).toMatchObject({ code: 2, stderr: expect.stringContaining('limit of 32 KiB') });
  expect(existsSync(user.home)).toBe(false);
  expect((await echo(32_750)).stdout).toHaveLength(32_751);
});

test('a machine that expires under a command says so', async () => {
  expect(await newUser().tender('run -q --ttl 4s -- sleep 1000')).toMatchObject({
    code: 125,
    stderr: expect.stringMatching(/is gone: .*(expire|time)/),
  });
});

test('every command has help with an example', async () => {
  const user = newUser();
  const names = [...(await user.ok('--help')).matchAll(/^ {2}(?!help)([a-z][a-z-]+) /gm)].map(
    ([, name]) => name,
  );
  expect(names.length).toBeGreaterThanOrEqual(16);
  for (const name of names)
    expect(await user.ok(`${name} --help`)).toMatch(new RegExp(`Examples:\n  # .*\n  .*tender ${name}`));
});

test('a cluster from a manifest warns of an archive that is gone, and its pods are for kubectl', async () => {
  const user = newUser();
  const input = JSON.stringify({
    apiVersion: 'socialweb.computer/v1alpha1',
    kind: 'Cluster',
    metadata: { name: 'demo' },
    spec: { running: false, preload: [{ name: 'app.tar', sha256: 'a'.repeat(64) }] },
  });
  expect((await user.tender('apply -f -', { input })).stderr).toContain('no copy of app.tar');
  expect((await user.tender('get pods')).stderr).toContain('kubectl');
});

test('up warns of a bidder that cannot sell', async () => {
  const user = newUser();
  await user.ok('up');
  const bidders = objectsOf(new Api({ home: user.home }), 'bidders');
  await bidders.patch('local-1', { spec: { suspend: true } });
  await expect.poll(async () => (await bidders.get('local-1')).status.phase).toBe('Suspended');
  expect((await user.tender('up --bidders 1')).stderr).toContain('bidder/local-1 is Suspended');
});

test('a name in use is refused, and its machine is untouched', async () => {
  const user = newUser();
  await user.ok('run --hold --name a -- touch mine');
  expect(await user.tender('run --name a -- rm mine')).toMatchObject({
    code: 125,
    stderr: expect.stringMatching(/"a" is taken.*\n.*tender release a/),
  });
  await user.ok('ssh a -- test -e mine');
  expect((await user.json('get bids')).items).toHaveLength(1);
});

test.each(['store.db', 'components/default/Pds-local/pds.db', 'vault/secrets.db'])(
  'a corrupt %s is left as it is, and the fix that is given works and leaks no machine',
  async (path) => {
    const user = newUser();
    await user.ok('run --hold --name a');
    await user.ok('down --keep');
    const file = join(user.home, path);
    const garbage = Buffer.alloc(20_000, 'not a database ');
    writeFileSync(file, garbage);

    const { code, stderr } = await user.tender('run -- true');
    expect([code, stderr]).toEqual([
      125,
      expect.stringMatching(/^(\.\.\. .*\n)*tender: .*\.db is damaged .*\n {2}.*\n$/),
    ]);
    expect(await user.tender('doctor')).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('is damaged'),
    });
    expect(readFileSync(file).equals(garbage)).toBe(true);

    expect((await user.exec(['sh', '-c', /\(cd .*\)/.exec(stderr)[0]])).code).toBe(0);
    await user.ok('run -- true');
    expect(user.remains()).toEqual([]);
  },
);

test('a host that forbids user namespaces is named as the cause, with the setting that allows them', async () => {
  // The limit is set in a user namespace of the test's own, so the host's stays as it is.
  const forbid =
    'echo 0 > /proc/sys/user/max_user_namespaces && exec setpriv --inh-caps=-all --ambient-caps=-all "$@"';
  const user = newUser({
    ordinary: true,
    env: { TENDER_BACKEND: 'namespace' },
    wrapper: ['unshare', '--map-current-user', '--keep-caps', 'sh', '-c', forbid, 'sh'],
  });
  const fix = 'sudo sysctl -w user.max_user_namespaces=15000';
  const told = await refusal(user);
  expect(told).toMatch(/^HostUnfit .*forbids user namespaces/);
  expect(told).toContain(fix);
  expect(await user.tender('doctor')).toMatchObject({ code: 1, stdout: expect.stringContaining(fix) });
  expect((await user.json('get bids')).items.map(({ status }) => status.phase)).toEqual(['Declined']);
});

test('doctor and up go by the backend that is chosen now', async () => {
  const user = newUser({ env: { TENDER_FIRECRACKER: '/nowhere' } });
  const unfit = { code: 1, stderr: expect.stringContaining('set to use firecracker, which cannot run') };
  mkdirSync(user.home, { mode: 0o700 });
  writeFileSync(join(user.home, 'config.yaml'), 'backend: firecracker');
  expect(await user.tender('doctor')).toMatchObject(unfit);

  await user.ok('up --backend namespace');
  await user.ok('up');
  expect((await user.tender('up --warm 2')).stderr).toContain('the local market sells none');
  await user.ok('doctor');
  const body = { backend: 'firecracker' };
  await new Api({ home: user.home }).json('/tender/v1/up', { method: 'POST', body });
  writeFileSync(join(user.home, 'config.yaml'), '');
  expect(await user.tender('doctor')).toMatchObject(unfit);
});

test('up gives a daemon from before an upgrade only what it knows, and says how to get the rest', async () => {
  const user = newUser();
  mkdirSync(user.home, { mode: 0o700 });
  const settings = [];
  const older = createServer(async (request, response) => {
    const isKnown = /\/(up|status)$/.test(request.url);
    if (request.url.endsWith('/up')) settings.push(await json(request));
    response.writeHead(isKnown ? 200 : 404);
    response.end(JSON.stringify(isKnown ? { pid: 1, components: [] } : { reason: 'NotFound' }));
  });
  await once(older.listen(join(user.home, 'daemon.sock')), 'listening');
  try {
    await user.ok('up --backend namespace --bidders 2');
    for (const flag of ['--backend qemu', '--warm 1', '--allow 10.0.0.0/24'])
      expect((await user.tender(`up ${flag}`)).stderr).toMatch(/older Tender[^]*tender down --keep/);
    expect(settings).toEqual([{ bidders: 2 }]);
  } finally {
    older.close();
  }
});

test('the API refuses a placeholder for an ssh key, which only the command drops', async () => {
  const user = newUser();
  await user.ok('up --bidders 0');
  const body = {
    metadata: { name: 'a' },
    spec: { sshAuthorizedKeys: ['ssh-ed25519 REPLACE_WITH_YOUR_KEY'] },
  };
  await expect(contractsOf(new Api({ home: user.home })).create(body)).rejects.toMatchObject({
    reason: 'Invalid',
    message: expect.stringMatching(/sshAuthorizedKeys.*placeholder/),
  });
  expect(await user.phases()).toEqual([]);
});

test('doctor says how far each limit is enforced', async () => {
  const { ok, items } = await newUser().json('doctor');
  expect(ok).toBe(true);
  expect(items.map(({ name }) => name)).toEqual(
    expect.arrayContaining(['CPU limit', 'memory limit', 'process limit', 'disk limit']),
  );
});

test.each(['/proc/nothing/home', '/etc/passwd'])('%s is refused as a home', async (TENDER_HOME) => {
  const { code, stderr } = await newUser().tender('run -- true', { env: { TENDER_HOME } });
  expect([code, stderr]).toEqual([
    125,
    expect.stringMatching(/cannot use .* as Tender's home.*\n.*Set TENDER_HOME/),
  ]);
});

test('advice names the workspace that it is about', async () => {
  const user = newUser();
  expect((await user.tender('run -n other --hold --name a')).stderr).toContain('"tender -n other release a"');
  expect((await user.tender('run -n other --name a')).stderr).toContain('(tender -n other ssh a)');
});
