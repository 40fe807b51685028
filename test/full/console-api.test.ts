import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { canRunNodes, clusterUser, deployment } from '../support/cluster.ts';
import { enter, knownFrom, pageAt, send } from '../support/console.ts';
import { anSshGateway } from '../support/gateway-ssh.ts';
import { checkout, isRunning, newUser } from '../support/tender.ts';

const KEY = 'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB me@here';
const manifest = (kind, name, spec = '{}') =>
  `apiVersion: socialweb.computer/v1alpha1\nkind: ${kind}\nmetadata:\n  name: ${name}\nspec: ${spec}\n`;

const linkOf = async (user, flags = '') => (await user.ok(`ui --no-open${flags}`)).trim();
const namesOf = async (page, plural) =>
  (await page.ok(`GET /objects/${plural}`)).items.map(({ metadata }) => metadata.name);

async function held(page, name) {
  const live = await page.connect('/live?kinds=computecontracts');
  await page.ok('POST /contracts', { name, spec: {} });
  const contract = () =>
    knownFrom(live.messages, 'computecontracts').find((each) => each.metadata.name === name);
  await expect.poll(() => contract()?.status.phase, { timeout: 60_000 }).toBe('Held');
  return { live, contract };
}

async function shellIn(page, name) {
  const shell = await page.connect(`/contracts/${name}/terminal?cols=100&rows=30`);
  return Object.assign(shell, {
    type: (line) => shell.socket.send(Buffer.from(`${line}\n`)),
    tell: (message) => shell.socket.send(JSON.stringify(message)),
    shows: (text) => expect.poll(() => shell.output.slice(-2000)).toContain(text),
  });
}

/** Each carries the right cookie, as a browser would send it. */
async function expectGuarded(page) {
  const { port } = new URL(page.origin);
  const strangers = [
    { origin: 'https://other.example', 'sec-fetch-site': 'cross-site' },
    { origin: 'http://127.0.0.1:1' },
    { 'sec-fetch-site': 'same-site' },
    { host: `other.example:${port}`, origin: `http://other.example:${port}` },
    { host: `other.example:${port}` },
  ];
  for (const headers of strangers) {
    expect((await page.call('GET /session', undefined, headers)).status).toBe(403);
    expect((await page.call('POST /contracts', { name: 'forged', spec: {} }, headers)).status).toBe(403);
    expect(await page.connect('/live?kinds=clusters', headers)).toEqual({ refused: 403 });
    expect(await page.connect('/contracts/any/terminal', headers)).toEqual({ refused: 403 });
    expect((await send(page.origin, '/', { headers })).status).toBe(403);
  }
  expect(await namesOf(page, 'computecontracts')).not.toContain('forged');

  const link = { 'sec-fetch-site': 'cross-site', 'sec-fetch-mode': 'navigate', 'sec-fetch-dest': 'document' };
  expect((await page.call('GET /session', undefined, link)).status).toBe(403);
  const { status, headers } = await send(page.origin, '/machines/dev', { headers: link });
  expect(status).toBe(200);
  expect(headers['content-security-policy']).toMatch(
    /default-src 'none'; script-src 'self';.*frame-ancestors 'none'/,
  );
}

async function expectSignedOut(page) {
  expect(await page.ok('GET /session')).toMatchObject({ signedIn: false });
  expect((await page.call('GET /objects/computecontracts')).status).toBe(401);
  expect(await page.connect('/live?kinds=clusters')).toEqual({ refused: 401 });
}

test('tender ui lets in one browser for each link, and no other site, name or user', async () => {
  const user = newUser();
  const link = await linkOf(user);
  const page = await enter(link);
  expect(await page.ok('GET /session')).toMatchObject({
    mode: 'local',
    signedIn: true,
    workspace: 'default',
  });
  await expectGuarded(page);

  await expectSignedOut(await enter(link));
  await expectSignedOut(await enter(`${page.origin}/enter`));
  // What a server on another port of this host would have been sent.
  await expectSignedOut(pageAt(page.origin, page.cookie));
  await expectSignedOut(pageAt(page.origin, undefined, page.key));
  const { pathname, search } = new URL(await linkOf(user));
  expect((await send(page.origin, pathname + search)).headers['set-cookie'][0]).toMatch(
    /HttpOnly; SameSite=Strict/,
  );

  const staging = await enter(await linkOf(user, ' -n staging'));
  await staging.ok('POST /apply', { yaml: manifest('Infra', 'web', '{contracts: []}') });
  expect([await namesOf(staging, 'infras'), await namesOf(page, 'infras')]).toEqual([['web'], []]);

  const script = readdirSync(join(checkout, 'dist/web/assets')).find((name) => name.endsWith('.js'));
  expect((await send(page.origin, `/assets/${script}`)).headers).toMatchObject({
    'content-type': expect.stringContaining('javascript'),
    'cache-control': expect.stringContaining('immutable'),
  });
  for (const path of ['/assets/gone.js', '/assets/..%2f..%2ftender.cjs', '/assets/', '/console/v1/nothing'])
    expect(
      (await send(page.origin, `${path}?key=${page.key}`, { headers: { cookie: page.cookie } })).status,
    ).toBe(404);
  expect((await send(page.origin, '/assets/../../tender.cjs')).text).toMatch(/^<!doctype html>/i);

  const browser = join(user.cwd, 'browser');
  writeFileSync(browser, '#!/bin/sh\necho "$@" > opened\n', { mode: 0o755 });
  const printed = (await user.ok('ui', { env: { BROWSER: browser } })).trim();
  await expect.poll(() => readFileSync(join(user.cwd, 'opened'), 'utf8')).toMatch(/console\.html\n/);
  const file = join(user.home, 'console.html');
  expect([statSync(file).mode & 0o777, readFileSync(file, 'utf8')]).toEqual([
    0o600,
    expect.stringContaining(printed),
  ]);

  const live = await page.connect('/live?kinds=clusters');
  await user.ok('down');
  expect(await live.closed).toBe(4503);
});

test('the owner rents, types in a terminal, audits, sells and releases', async () => {
  const user = newUser();
  const page = await enter(await linkOf(user));
  const sales = await page.connect('/live?kinds=sales');
  const sold = () => sales.messages.at(-1).sales;
  const { live, contract } = await held(page, 'dev');
  expect(JSON.stringify(live.messages)).not.toContain('managedFields');
  expect((await page.call('POST /contracts', { name: 'dev', spec: {} })).status).toBe(409);
  expect((await page.call('POST /contracts', { spec: { cpus: 0 } })).json.message).toContain('cpus');
  expect(await page.ok('GET /session')).toMatchObject({
    seller: true,
    did: contract().status.contract.requesterDid,
  });

  const shell = await shellIn(page, 'dev');
  shell.type('stty size');
  await shell.shows('30 100');
  shell.tell({ type: 'resize', cols: 50, rows: 20 });
  // The guest applies a size beside its input, not in turn with it.
  shell.type('until [ "$(stty size)" = "20 50" ]; do :; done; echo resized-$((1+1))');
  await shell.shows('resized-2');

  // With nothing acknowledged, the guest's writer is held up, and a second terminal is not.
  shell.type('head -c 20000000 /dev/zero | tr "\\0" x; touch /tmp/written; echo all-$((1+1))');
  await expect.poll(() => shell.output.length).toBeGreaterThanOrEqual(256 * 1024);
  expect(await user.ok('ssh dev -- ls /tmp')).not.toContain('written');
  expect(shell.output.length).toBeLessThan(512 * 1024);
  shell.socket.on('message', (data, isBinary) => isBinary && shell.tell({ type: 'ack', bytes: data.length }));
  shell.tell({ type: 'ack', bytes: shell.output.length });
  await shell.shows('all-2');
  shell.type('exit 7');
  await shell.closed;
  expect(shell.messages).toEqual([{ type: 'ready' }, { type: 'exit', code: 7 }]);

  const garbled = await shellIn(page, 'dev');
  garbled.tell({ type: 'resize', cols: -1 });
  await garbled.closed;
  expect(garbled.messages.at(-1)).toMatchObject({ type: 'error', reason: 'BadRequest' });

  const { items: accounts } = await page.ok('GET /objects/computecontracts/dev/why');
  expect(accounts.map(({ kind }) => kind)).toEqual([
    'ComputeContract',
    'Bid',
    'ComputeVM',
    expect.stringMatching(/VM$/),
  ]);
  expect(accounts).toEqual((await user.json('why dev')).items);

  await expect.poll(() => sold().items.length).toBe(1);
  const bidder = `/bidders/${sold().bidders[0].namespace}/${sold().bidders[0].name}`;
  await page.ok(`PATCH ${bidder}`, { drained: true });
  await expect.poll(() => sold().bidders[0].state).toBe('Draining');
  await page.ok(`PATCH ${bidder}`, { drained: false });

  expect((await page.call('POST /contracts/dev/extend', { ttlSeconds: 1 })).status).toBe(422);
  const { spec: extended } = await page.ok('POST /contracts/dev/extend', { ttlSeconds: 2 * 86_400 });
  await expect.poll(() => contract().status.expiresAt).toBe(extended.extendTo);

  const open = await shellIn(page, 'dev');
  expect((await page.call('POST /contracts/dev/release?uid=another')).status).toBe(404);
  await expect.poll(() => open.messages).toEqual([{ type: 'ready' }]);
  await page.ok(`POST /contracts/dev/release?uid=${contract().metadata.uid}`);
  await open.closed;
  await expect.poll(() => contract().status.phase).toBe('Released');
  const late = await shellIn(page, 'dev');
  await late.closed;
  expect(late.messages).toMatchObject([{ type: 'error', reason: 'NotHeld' }]);

  const chain = await page.ok('GET /contracts/dev/chain');
  expect(chain.ok).toBe(true);
  expect(chain.records.find(({ uri }) => uri.includes('.receipt/'))).toMatchObject({
    checked: expect.arrayContaining(['signature', 'key binding']),
    value: { $type: expect.stringContaining('receipt') },
  });
  const usage = await page.ok('POST /usage', { by: 'day' });
  expect(usage.accounts.find(({ side }) => side === 'rented').total.rentals).toBe(1);

  await page.ok('POST /contracts', { name: 'dev', spec: {} });
  await expect.poll(() => contract()?.status.phase).toBe('Held');
  await expect.poll(() => sold().items.length).toBe(1);
  await page.ok(`POST /sales/${sold().items[0].namespace}/${sold().items[0].name}/evict`);
  await expect.poll(() => sold().items).toEqual([]);
  await page.ok('DELETE /objects/computecontracts/dev');
  await expect.poll(contract).toBeUndefined();

  const { id } = await page.ok('POST /keys', { key: KEY });
  expect((await page.ok('GET /keys')).items).toMatchObject([{ id, name: 'me@here' }]);
  await page.ok(`DELETE /keys/${id}`);
  expect((await page.ok('GET /keys')).items).toEqual([]);
});

test('YAML is checked as tender apply checks it, and stored whole or not at all', async () => {
  const page = await enter(await linkOf(newUser()));
  const apply = (yaml, dryRun) => page.ok('POST /apply', { yaml, dryRun });
  const web = manifest('Infra', 'web', '{contracts: [{name: a}]}');

  expect(await apply(`${web}---\n${manifest('ComputeContract', 'dev', '\n  cpu: 2')}`)).toMatchObject({
    results: [],
    faults: [{ line: 12, field: 'spec.cpu', hint: 'Did you mean "cpus"?' }],
  });
  expect((await apply(`${web}---\n${web}`)).faults[0].message).toContain('at line 1 already');
  expect((await apply('a:\n\tb: 1')).faults).toMatchObject([{ line: 2 }]);
  expect((await apply('# nothing')).faults).toMatchObject([{ message: 'there is no object' }]);
  expect((await apply(web.replace('name: web', 'name: web\n  namespace: other'))).faults).toHaveLength(1);
  expect((await page.call('POST /apply', { yaml: '#'.repeat(2 ** 20) })).status).toBe(413);
  expect(await apply(web, true)).toMatchObject({
    results: [{ kind: 'Infra', name: 'web', change: 'created' }],
    warnings: [{ line: 5, message: 'has no state, so it is Staged' }],
  });
  expect(await namesOf(page, 'infras')).toEqual([]);

  await apply(web);
  expect((await apply(web)).results[0].change).toBe('unchanged');
  expect((await apply(web.replace('name: a', 'name: b'))).results[0].change).toBe('configured');
});

test.runIf(canRunNodes)('a cluster is made, used by its kubeconfig and plotted', async () => {
  const demo = await clusterUser();
  const page = await enter(await linkOf(demo));
  const phase = async () => (await page.ok('GET /objects/clusters/demo')).status.phase;
  await page.ok('POST /clusters', { name: 'demo', spec: { idleHoldSeconds: 1 } });
  await demo.eventually(phase).toBe('Ready');
  const { id, kubeconfig } = await page.ok('POST /clusters/demo/kubeconfigs', {});
  writeFileSync(join(demo.cwd, 'kubeconfig'), kubeconfig);

  // The node lacks its image, so the pod stays pending.
  const samples = async () => (await page.ok('GET /clusters/demo/history')).samples;
  const latest = () => demo.eventually(async () => (await samples()).at(-1));
  await demo.apply(deployment('web', { replicas: 2 }));
  await latest().toMatchObject({ nodes: 1, starting: 0, pending: 2 });
  await demo.kubectl('delete deploy web');
  await latest().toMatchObject({ nodes: 0, starting: 0, pending: 0 });
  expect(await samples()).toContainEqual(expect.objectContaining({ nodes: 0, starting: 1, pending: 2 }));

  expect((await page.ok('GET /clusters/demo/kubeconfigs')).items).toMatchObject([{ id }]);
  expect((await page.call('DELETE /clusters/demo/kubeconfigs/..%2f..')).status).toBe(404);
  await page.ok(`DELETE /clusters/demo/kubeconfigs/${id}`);
  expect((await demo.start('get pods')).code).toBe(1);
  await page.ok('PATCH /clusters/demo', { running: false });
  await demo.eventually(phase).not.toBe('Ready');
  await page.ok('DELETE /objects/clusters/demo');
  await demo.eventually(() => namesOf(page, 'clusters')).toEqual([]);
});

test("a gateway's member has the same console, within their workspace and quotas, until they sign out", async () => {
  const gateway = await anSshGateway();
  const alice = await gateway.member('alice');
  const page = pageAt(gateway.url, alice.cookie);
  await expectSignedOut(pageAt(gateway.url));
  await expectGuarded(page);

  // Each fits the quota of 8 CPUs, and together they do not.
  const infra = (name, cpus) =>
    manifest('Infra', name, `{contracts: [{name: a, state: Requested, cpus: ${cpus}}]}`);
  const apply = (yaml) => page.call('POST /apply', { yaml });
  expect((await apply(`${infra('one', 5)}---\n${infra('two', 5)}`)).json).toMatchObject({
    results: [],
    faults: [{ line: 7, message: expect.stringContaining('quota') }],
  });
  await expect.poll(() => namesOf(page, 'infras')).toEqual([]);
  expect((await apply(manifest('Plc', 'mine'))).json.faults).toMatchObject([
    { line: 1, message: expect.stringContaining('a member cannot') },
  ]);
  expect((await apply('#'.repeat(2 ** 17 + 1))).status).toBe(413);
  const flood = await Promise.all(Array.from({ length: 12 }, () => apply('#'.repeat(2 ** 17))));
  expect(new Set(flood.map(({ status }) => status))).toEqual(new Set([200, 429]));

  const { live, contract } = await held(page, 'dev');
  expect(contract().status.contract.requesterDid).toBe(alice.did);
  const ssh = await gateway.operator.json('get sshserver gateway');
  expect(await page.ok('GET /session')).toMatchObject({
    mode: 'gateway',
    did: alice.did,
    handle: alice.handle,
    ssh: { user: alice.handle, host: '127.0.0.1', port: Number(new URL(ssh.status.endpoint).port) },
    seller: false,
    quotas: expect.arrayContaining([{ name: 'machines', unit: 'count', used: 1, limit: 4 }]),
  });
  expect((await page.ok('GET /objects/computecontracts/dev/why')).items).toMatchObject([{ phase: 'Held' }]);
  expect((await page.ok('GET /contracts/dev/chain')).ok).toBe(true);
  for (const route of [
    'GET /sales',
    'POST /usage',
    'POST /sales/default/any/evict',
    'PATCH /bidders/default/local-1',
  ])
    expect((await page.call(route)).status, route).toBe(403);
  expect(await page.connect('/live?kinds=sales')).toEqual({ refused: 403 });
  expect(await page.connect('/live?kinds=bids')).toEqual({ refused: 404 });

  const shell = await shellIn(page, 'dev');
  shell.type('echo $((6*7))-here');
  await shell.shows('42-here');
  const other = pageAt(gateway.url, await gateway.signIn(alice));
  const otherLive = await other.connect('/live?kinds=clusters');
  await gateway.post('/auth/sign-out', {}, { cookie: alice.cookie });
  expect([await live.closed, await shell.closed]).toEqual([4401, 4401]);
  await expectSignedOut(page);

  // The other browser is still signed in, and is not told otherwise by a restart.
  await gateway.operator.ok('down --keep');
  expect(await otherLive.closed).not.toBe(4401);
  await gateway.operator.ok('up');
  await expect.poll(async () => (await other.call('GET /session')).json.signedIn).toBe(true);
  const last = await other.connect('/live?kinds=clusters');
  await gateway.operator.ok(`members remove ${alice.did}`);
  expect(await last.closed).toBe(4401);
  await expectSignedOut(other);
});

test('an open page keeps the daemon from idling out', async () => {
  const [user, control] = [1, 2].map(() => newUser({ env: { TENDER_IDLE_SECONDS: '2' } }));
  const live = await (await enter(await linkOf(user))).connect('/live?kinds=clusters');
  const { pid } = await user.json('status');
  // A daemon that was last used later, and has no page, shows that the time has passed.
  await enter(await linkOf(control));
  const other = (await control.json('status')).pid;
  await expect.poll(() => isRunning(other)).toBe(false);
  expect(isRunning(pid)).toBe(true);
  live.socket.close();
  await expect.poll(() => isRunning(pid)).toBe(false);
});
