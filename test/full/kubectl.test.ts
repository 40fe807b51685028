// The real kubectl, against the built daemon.
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { get } from 'node:https';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { KINDS } from '../../src/kinds/all.ts';
import { API_VERSION } from '../../src/kinds/names.ts';
import { kubectlFor } from '../support/kubernetes.ts';
import { isRunning, newUser } from '../support/tender.ts';

let configs = 0;

/** kubectl with a new kubeconfig of `user`'s. */
async function kubectlOf(user, flags = '') {
  const [text, file] = [await user.ok(`kubeconfig${flags}`), join(user.cwd, `kubeconfig-${configs++}`)];
  writeFileSync(file, text);
  const kubectl = await kubectlFor(file);
  /** Its stdout, once it has succeeded with no warning. */
  async function ok(args, more?) {
    const { code, stdout, stderr } = await kubectl(args, more);
    expect({ code, stderr }, `kubectl ${args}`).toEqual({ code: 0, stderr: '' });
    return stdout;
  }
  async function fails(args, more?) {
    const { code, stderr } = await kubectl(args, more);
    expect(code, `kubectl ${args}`).toBe(1);
    return stderr;
  }
  const read = async (what) => JSON.parse(await ok(`get ${what} -o json`));
  return { user, config: parse(text), kubectl, ok, fails, read };
}

const manifest = (kind, name, spec, metadata = {}) => ({
  input: stringify({ apiVersion: API_VERSION, kind, metadata: { name, ...metadata }, spec }),
});

/** An Infra that rents nothing. */
const shop = (entry = {}, metadata = {}) =>
  manifest('Infra', 'shop', { contracts: [{ name: 'web', state: 'Staged', ...entry }] }, metadata);

test('a machine is rented, watched, described and released', async () => {
  const { user, kubectl, ok } = await kubectlOf(newUser());
  const watch = kubectl('get contracts -w');
  const dev = manifest('ComputeContract', 'dev', { mem: '256M' }, { labels: { team: 'a' } });
  expect(await ok('apply -f -', dev)).toBe('computecontract.socialweb.computer/dev created\n');
  await ok('wait contract/dev --for=jsonpath={.status.phase}=Held');
  await ok('wait contract/dev --for=condition=Held');
  await watch.said('Held');
  expect(watch.output.stdout).toMatch(/^NAME +PHASE +SIZE +BIDDER +EXPIRES +REASON +AGE\n/);
  expect(await user.ok('ssh dev -- echo hello')).toBe('hello\n');
  expect(await ok('get cc -l team=a --field-selector status.phase=Held')).toMatch(
    /dev +Held +1cpu\/256M\/10G +did:plc:/,
  );
  expect(await ok('get cc --field-selector status.phase!=Held -o name')).toBe('');
  expect(await ok('describe contract dev')).toMatch(/Phase: +Held[^]*Events: +<none>/);
  expect(await ok('get tender')).toMatch(
    /computevm\.socialweb\.computer\/[^]*bidder\.socialweb\.computer\/local-1/,
  );

  const gone = kubectl('wait contract/dev --for=delete');
  await ok('delete -f -', dev);
  expect(user.remains()).toEqual([]);
  expect(await gone).toMatchObject({ code: 0 });
  await watch.said('Releasing');
});

test('api-resources and explain know every kind', async () => {
  const { kubectl, ok } = await kubectlOf(newUser());
  const table = await ok('api-resources');
  expect(table).toMatch(
    /computecontracts +contract,contracts,cc +socialweb.computer\/v1alpha1 +true +ComputeContract/,
  );
  expect(table).toMatch(/namespaces +ns +v1 +false +Namespace/);
  for (const { kind, plural } of KINDS) {
    expect(table).toContain(kind);
    expect(await ok(`explain ${plural} --recursive`)).toMatch(
      new RegExp(`KIND: +${kind}\n[^]*FIELDS:[^]*labels`),
    );
  }
  expect(await ok('explain bid.spec.askedAt')).toContain('A declined request is judged again');
  expect((await kubectl('version')).stdout).toContain('Server Version: v1.34.0+tender-');
});

test('client-side apply, diff, edit and patch change an object, and bad input does not', async () => {
  const { user, kubectl, ok, fails, read } = await kubectlOf(newUser());
  const entry = async () => (await read('infra shop')).spec.contracts[0];
  expect(await ok('apply --dry-run=server -f -', shop())).toContain('created (server dry run)');
  expect(await fails('get infra shop')).toContain('(NotFound)');
  await ok('apply -f -', shop({ cpus: 2 }, { labels: { old: 'x' } }));
  expect(await ok('apply -f -', shop({ cpus: 2 }, { labels: { old: 'x' } }))).toMatch(/unchanged|configured/);
  expect(await ok('diff -f -', shop({ cpus: 2 }, { labels: { old: 'x' } }))).toBe('');
  const diff = await kubectl('diff -f -', shop({ cpus: 3 }));
  expect(diff).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/\n- +(- )?cpus: 2\n\+ +(- )?cpus: 3\n/),
  });
  expect(await entry()).toMatchObject({ cpus: 2 });
  expect(await ok('apply -f -', shop({ cpus: 3 }))).toContain('configured');
  expect((await read('infra shop')).metadata.labels).toBeUndefined();

  const env = {
    PATH: process.env.PATH,
    HOME: user.cwd,
    TMPDIR: user.cwd,
    KUBE_EDITOR: "sed -i 's/cpus: 3/cpus: 4/'",
  };
  expect(await ok('edit infra shop', { env })).toContain('edited');
  expect(await entry()).toMatchObject({ cpus: 4 });
  await ok('patch infra shop --type json -p [{"op":"replace","path":"/spec/contracts/0/cpus","value":5}]');
  await ok('patch infra shop --type merge -p {"metadata":{"labels":{"a":"b"}}}');
  await ok('label infra shop c=d');
  expect(await read('infra shop')).toMatchObject({ metadata: { labels: { a: 'b', c: 'd' } } });

  expect(await fails('patch infra shop -p {}')).toContain('--type merge');
  expect(await fails('apply -f -', shop({ cpu: 1 }))).toContain(
    'The Infra "shop" is invalid: spec.contracts[0].cpu: unknown field',
  );
  expect(await fails('apply -f -', shop({ mem: 'lots' }))).toContain(
    'spec.contracts[0].mem: expected a size',
  );
  expect(await fails('get pods')).toContain('doesn\'t have a resource type "pods"');
  await ok('delete infra shop --dry-run=server');
  expect(await entry()).toMatchObject({ cpus: 5 });

  await ok('replace -f -', shop({ cpus: 6 }));
  const saved = {
    input: (await ok('get infras -o yaml'))
      .replace(/ +resourceVersion: .*\n/g, '')
      .replace('cpus: 6', 'cpus: 7'),
  };
  expect(await kubectl('apply -f -', saved)).toMatchObject({ code: 0 });
  expect(await entry()).toMatchObject({ cpus: 7 });
  expect(
    await ok('create -f - -o name', { input: shop().input.replace('name: shop', 'generateName: shop-') }),
  ).toMatch(/\/shop-\w{5}\n/);
});

test('server-side apply reports conflicts, and takes over from client-side apply', async () => {
  const { kubectl, ok, fails, read } = await kubectlOf(newUser());
  await ok('apply -f -', shop({ cpus: 2 }, { labels: { old: 'x' } }));
  expect(await ok('apply --server-side -f -', shop({ cpus: 3 }))).toContain('serverside-applied');
  const { metadata } = await read('infra shop');
  expect(metadata.labels).toBeUndefined();
  expect(metadata.annotations['kubectl.kubernetes.io/last-applied-configuration']).toContain('"cpus":3');

  const other = 'apply --server-side --field-manager other -f -';
  expect(await fails(other, shop({ cpus: 4 }))).toMatch(
    /\.spec\.contracts belongs to "kubectl"[^]*--force-conflicts/,
  );
  expect(await kubectl('diff --server-side -f -', shop({ cpus: 4 }))).toMatchObject({ code: 1, stderr: '' });
  await ok(`${other} --force-conflicts`, shop({ cpus: 4 }));
  expect((await read('infra shop')).spec.contracts).toMatchObject([{ cpus: 4 }]);
  expect(await fails('apply --server-side -f -', shop({ cpus: 3 }))).toContain('belongs to "other"');
});

test('events are listed and described, in pages and in order', async () => {
  const { ok, read } = await kubectlOf(newUser());
  await ok('apply -f -', shop());
  const { uid } = (await read('infra shop')).metadata;
  const event = (name, count, about) => ({
    apiVersion: 'v1',
    kind: 'Event',
    metadata: { name },
    involvedObject: { apiVersion: API_VERSION, kind: 'Infra', namespace: 'default', uid, name: about },
    type: 'Warning',
    reason: 'Retrying',
    message: `about ${about}`,
    count,
    firstTimestamp: new Date().toISOString(),
    lastTimestamp: new Date().toISOString(),
  });
  const items = [event('a', 3, 'shop'), event('b', 1, 'other'), event('c', 2, 'other')];
  await ok('create -f -', { input: JSON.stringify({ apiVersion: 'v1', kind: 'List', items }) });
  for (const text of [await ok('describe infra shop'), await ok('events --for infra/shop')]) {
    expect(text).toMatch(/Warning +Retrying .* about shop/);
    expect(text).not.toContain('about other');
  }
  expect(await ok('get ev --chunk-size 1 --sort-by .count')).toMatch(/\nb +Warning.*\nc .*\na .*infra\/shop/);
});

test('workspaces are namespaces, and deleting one releases its machines', async () => {
  const { user, ok, fails, read } = await kubectlOf(newUser());
  await user.ok('run -n implied --hold --name dev');
  await ok('create namespace made');
  const labelled = (team) => ({
    input: stringify({
      apiVersion: 'v1',
      kind: 'Namespace',
      metadata: { name: 'applied', labels: { team } },
    }),
  });
  for (const team of 'ab') await ok('apply -f -', labelled(team));
  expect(await ok('get ns')).toMatch(/applied +Active.*\ndefault +Active.*\nimplied +Active.*\nmade +Active/);
  expect(await ok('describe ns applied')).toContain('team=b');
  expect(await ok('get contracts -A')).toMatch(/\nimplied +dev +Held/);
  expect(await fails('delete ns default')).toContain('(Forbidden)');

  await ok('delete ns implied made');
  expect(user.remains()).toEqual([]);
  expect((await read('tender -n implied')).items).toEqual([]);
  expect(await ok('get ns -o name')).toBe('namespace/applied\nnamespace/default\n');
});

test('only a live credential is served, and only objects', async () => {
  const user = newUser();
  await user.ok('up');
  await user.ok('kubeconfig list');
  expect(existsSync(join(user.home, 'kubectl.json'))).toBe(false);
  const [first, second] = [await kubectlOf(user), await kubectlOf(user)];
  const { server, 'certificate-authority-data': ca } = first.config.clusters[0].cluster;
  const { token } = first.config.users[0].user;
  async function ask(path, authorization?) {
    const options = { ca: Buffer.from(ca, 'base64'), headers: authorization ? { authorization } : {} };
    const [response] = await once(get(server + path, options), 'response');
    return [response.statusCode, (await json(response)).reason];
  }
  for (const path of [
    `/apis/${API_VERSION}/bidders`,
    '/api/v1/namespaces',
    '/openapi/v3',
    '/version',
    '/nothing',
  ]) {
    expect(await ask(path)).toEqual([401, 'Unauthorized']);
    expect(await ask(path, 'Bearer wrong')).toEqual([401, 'Unauthorized']);
  }
  expect(await ask('/version', `Bearer ${token}`)).toEqual([200, undefined]);
  expect(await ask('/tender/v1/status', `Bearer ${token}`)).toEqual([404, 'NotFound']);
  expect(await first.fails('get bidders --token wrong')).toContain('You must be logged in');
  for (const file of ['kubectl.json', 'daemon.log'])
    expect(readFileSync(join(user.home, file), 'utf8')).not.toContain(token);

  const [cut, kept] = [first, second].map(({ kubectl }) => kubectl('get bidders -w'));
  await Promise.all([cut.said('local-1'), kept.said('local-1')]);
  await user.ok(`kubeconfig revoke ${(await user.json('kubeconfig list')).items[0].id}`);
  await cut;
  expect(await first.fails('get bidders')).toContain('You must be logged in');
  await user.ok('up --bidders 2');
  await kept.said('local-2');

  const brief = await kubectlOf(user, ' --ttl 8s');
  expect((await brief.kubectl('get bidders -w')).stdout).toContain('local-1');
  expect(await brief.fails('get bidders')).toContain('You must be logged in');
  expect((await user.json('kubeconfig list')).items).toHaveLength(1);
});

test('a kubeconfig outlives the daemon, and waits for its port', async () => {
  const { user, config, kubectl, ok } = await kubectlOf(newUser());
  await user.killDaemon();
  await user.ok('up');
  await ok('get bidders');

  await user.ok('down');
  const { port } = new URL(config.clusters[0].cluster.server);
  const squatter = createServer();
  onTestFinished(() => void squatter.close());
  await once(squatter.listen(Number(port), '127.0.0.1'), 'listening');
  await user.ok('up');
  expect(await user.tender('kubeconfig')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`port ${port}`),
  });
  squatter.close();
  await expect.poll(async () => (await kubectl('get bidders')).code).toBe(0);
});

test('a daemon that started by itself stays for as long as a kubeconfig works', async () => {
  const user = newUser({ env: { TENDER_IDLE_SECONDS: '1' } });
  await user.ok('kubeconfig --ttl 6s');
  const [{ pid }, { items }] = [await user.json('status'), await user.json('kubeconfig list')];
  await expect.poll(() => isRunning(pid)).toBe(false);
  expect(Date.now()).toBeGreaterThanOrEqual(Date.parse(items[0].expiresAt));
});
