import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { FakeClock } from '../../test/support/clock.ts';
import { scratch } from '../../test/support/scratch.ts';
import { MINUTE, timestamp } from '../host/clock.ts';
import { accessBy } from './kubeconfig-access.ts';
import { readKubeconfig, serviceAccount } from './kubeconfig.ts';

// These make no connection. That a real server takes each credential is in test/full/kubernetes-home.test.ts.

const SERVER = 'https://127.0.0.1:1';
const V1 = 'client.authentication.k8s.io/v1';

function setUp() {
  const [dir, clock] = [scratch(), new FakeClock()];
  const kubeconfig = join(dir, 'config');
  const write = (name, text) => writeFileSync(join(dir, name), text, { mode: 0o700 });
  const configure = (user, cluster = {}) =>
    write(
      'config',
      JSON.stringify({
        clusters: [{ name: 'c', cluster: { server: SERVER, ...cluster } }],
        users: [{ name: 'u', user }],
        contexts: [{ name: 'x', context: { cluster: 'c', user: 'u' } }],
        'current-context': 'x',
      }),
    );
  const read = (context?) => readKubeconfig({ kubeconfig, context });
  return { dir, clock, write, configure, read, access: () => accessBy(read, clock) };
}

const bearerOf = async (access, refused?) => (await access.credential(refused)).headers.authorization;

test('a context is the current one or the one named, in YAML as tools and people write it', () => {
  const { write, read } = setUp();
  const text = `\uFEFF# mine
apiVersion: v1
preferences: {}
current-context: dev
clusters:
- {name: one, cluster: &one {server: "${SERVER}", extensions: null}}
- {name: two, cluster: {<<: *one, tls-server-name: two}}
- {name: broken, cluster: {server: 5}}
contexts:
- {name: dev, context: {cluster: one, user: "", namespace: ""}}
- {name: "arn:aws:eks:x/prod", context: {cluster: two, user: me, namespace: shop}}
users:
- name: me
  user:
    exec: {apiVersion: ${V1}, command: aws, args: null, env: null}
`;
  write('config', text.replaceAll('\n', '\r\n'));
  expect(read()).toEqual(expect.objectContaining({ context: 'dev', user: {} }));
  expect(read('arn:aws:eks:x/prod')).toMatchObject({
    cluster: { server: SERVER, 'tls-server-name': 'two' },
    user: { exec: { command: 'aws' } },
  });
  expect(() => read('prod')).toThrow(expect.objectContaining({ next: expect.stringContaining('dev, arn:') }));
});

test.each([
  ['', 'has no current context'],
  ['just words', 'is not valid: its top'],
  ['a: b\ntoken: "s3cret', /is not YAML, at line 2$/],
  ['a: *nowhere', 'is not YAML'],
  ['{current-context: x, contexts: [{name: x, context: {cluster: c}}]}', 'has no cluster "c"'],
  ['{current-context: x, contexts: [{name: x, context: {}}]}', 'context "x".cluster'],
])('the file %j is refused', (text, message) => {
  const { write, read } = setUp();
  write('config', text);
  expect(read).toThrow(message);
});

test.each([
  [{ 'auth-provider': { name: 'oidc' } }, {}, 'auth-provider'],
  [{ tokenFile: 'absent' }, {}, 'there is no such file'],
  [{ token: 'two\nlines' }, {}, 'control characters'],
  [{ 'client-certificate-data': btoa('-----BEGIN X') }, {}, 'only one of'],
  [
    { 'client-certificate-data': btoa('-----BEGIN X'), 'client-key-data': btoa('-----BEGIN X') },
    {},
    'no pair',
  ],
  [{}, { 'certificate-authority-data': 'DATA+OMITTED' }, 'not PEM'],
  [{}, { 'proxy-url': 'http://127.0.0.1:1' }, 'proxy-url'],
  [{}, { server: 'ftp://127.0.0.1' }, 'no http or https URL'],
])('the user %j with the cluster %j is refused', async (user, cluster, message) => {
  const { configure, access } = setUp();
  configure(user, cluster);
  await expect(async () => access().credential()).rejects.toThrow(message);
});

test('the address keeps its path, and a plain one gets no credential', () => {
  const { configure, access } = setUp();
  configure({ token: 't' }, { server: '127.0.0.1:1/clusters/root:a/' });
  expect(access().url).toBe(`${SERVER}/clusters/root:a`);
  configure({ token: 't' }, { server: 'http://127.0.0.1:1' });
  expect(access()).toEqual({ url: 'http://127.0.0.1:1' });
});

test('a token is read again each minute and when refused, unless it is now for another server', async () => {
  const { clock, write, configure, access } = setUp();
  configure({ tokenFile: 'token' });
  write('token', 'one\n');
  const server = access();
  expect(await bearerOf(server)).toBe('Bearer one');
  write('token', 'two');
  expect(await bearerOf(server)).toBe('Bearer one');
  await clock.advance(MINUTE);
  expect(await bearerOf(server)).toBe('Bearer two');
  configure({ token: 'three' });
  expect(await bearerOf(server, await server.credential())).toBe('Bearer three');
  configure({ token: 'four' }, { server: 'https://127.0.0.1:2' });
  expect(await bearerOf(server, await server.credential())).toBe('Bearer three');
});

test('a plugin runs once for many calls, and again when its credential expires', async () => {
  const { dir, clock, write, configure, access } = setUp();
  const status = { token: '%s', expirationTimestamp: timestamp(clock.now() + 10 * MINUTE) };
  const reply = JSON.stringify({ apiVersion: V1, status });
  write('login', `#!/bin/sh\necho "$KUBERNETES_EXEC_INFO" >> "$RUNS"\nprintf '${reply}' "$1"`);
  const env = [{ name: 'RUNS', value: join(dir, 'runs') }];
  configure({ exec: { apiVersion: V1, command: './login', args: ['a'], env, provideClusterInfo: true } });
  const runs = () => readFileSync(join(dir, 'runs'), 'utf8').trim().split('\n');
  const server = access();
  expect(await Promise.all([bearerOf(server), bearerOf(server)])).toEqual(['Bearer a', 'Bearer a']);
  await clock.advance(9 * MINUTE);
  await bearerOf(server);
  expect(runs().map((line) => JSON.parse(line).spec)).toEqual([
    { interactive: false, cluster: { server: SERVER } },
  ]);
  await clock.advance(MINUTE);
  await bearerOf(server);
  expect(runs()).toHaveLength(2);
});

test.each([
  ['echo "log in first" >&2; exit 1', './login', /failed: log in first$/],
  ['echo s3cret', './login', /printed no ExecCredential of [\w./]+$/],
  ['', './absent', /is not installed$/],
])('a plugin that does %j as %s is reported', async (script, command, message) => {
  const { write, configure, access } = setUp();
  write('login', `#!/bin/sh\n${script}`);
  configure({ exec: { apiVersion: V1, command } });
  await expect(access().credential()).rejects.toThrow(message);
});

test("a pod's service account is found through its variables and its folder", async () => {
  const { dir, clock, write } = setUp();
  const read = () => serviceAccount(dir);
  onTestFinished(() => void vi.unstubAllEnvs());
  vi.stubEnv('KUBERNETES_SERVICE_HOST', '');
  expect(read).toThrow('this is no pod');
  vi.stubEnv('KUBERNETES_SERVICE_HOST', '::1').stubEnv('KUBERNETES_SERVICE_PORT', '1');
  for (const [name, text] of Object.entries({ token: 't', 'ca.crt': '-----BEGIN X' })) write(name, text);
  const server = accessBy(read, clock);
  expect([server.url, server.ca]).toEqual(['https://[::1]:1', '-----BEGIN X']);
  expect(await bearerOf(server)).toBe('Bearer t');
});
