// Alice has one of everything. Bob, who is a member too, a stranger and a forger ask for it by every route.
// Then Alice makes the same requests, which shows that they were refused for who made them.
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { WebSocket } from 'ws';
import { METHODS } from '../../src/gateway/clusters/nsid.ts';
import { API_VERSION } from '../../src/kinds/names.ts';
import { NSID } from '../../src/market/nsid.ts';
import { pageAt, send } from '../support/console.ts';
import { gatewayRoutes } from '../support/gateway-routes.ts';
import { anSshGateway } from '../support/gateway-ssh.ts';
import { sharedCache } from '../support/kubernetes.ts';
import { newUser } from '../support/tender.ts';

const SLOW = { timeout: 60_000, interval: 250 };
const SECRET = 'only-alice-may-read-this';
const OBJECTS = {
  computecontracts: 'box',
  infras: 'shop',
  ephemeralinfras: 'batch',
  clusters: 'demo',
};
const PORT = { target: 'box', port: 8080 };
const DEMO = { name: 'demo' };

const every = (values, ask) => Promise.all(values.map(ask));
const eachObject =
  (method, rest = '') =>
  (who) =>
    every(Object.entries(OBJECTS), ([plural, name]) =>
      who.page(`${method} /objects/${plural}/${name}${rest}`),
    );

/** A case is what to ask, and the status that Bob, a stranger and Alice get. A 200 for Bob must hold nothing of hers. */
const own = (ask, hers = 200) => [ask, 200, 401, hers];
const hidden = (ask, hers = 200) => [ask, 404, 401, hers];
const operators = (ask) => [ask, 403, 401, 403];
/** Its body has no place for a workspace. */
const malformed = (ask) => [ask, 400, 401, 400];
const same = (ask, status) => [ask, status, status, status];

const page = (route, kind, body) => ({
  [route.replace(' ', ' /console/v1')]: kind((who, her) =>
    who.page(route.replace(':name', route.includes('/clusters') ? 'demo' : 'box'), body?.(her)),
  ),
});
const method = (name, kind, verb, input = () => ({})) => ({
  [`ALL /xrpc/${METHODS[name]}`]: kind((who, her) => who.xrpc(verb, METHODS[name], input(her))),
});

/** Shows her Requester a record of her seller's, which only that seller may do. With no token it is not even found. */
function announcing(nsid, collection) {
  const each = [(who, her) => who.xrpc('POST', nsid, her.records[collection], her.did), 403, [401, 404], 403];
  return { [`POST /xrpc/${nsid}`]: each, [`ALL /xrpc/${nsid}`]: each };
}

/** Her own sign-in does not open it either: it is for her guest alone. */
const secrets = (verb) =>
  same(
    (who, her) => who.xrpc(verb, `${NSID.getSecrets}/${her.workspace}.box`, { problem: 'none' }, her.did),
    403,
  );

const tenant = (her) => `/k8s/${her.workspace}/demo/api/v1/namespaces/default/secrets`;

/** In the order in which Alice can make them: what ends something comes last. */
const CASES = {
  'GET /.well-known/did.json': same((who) => who.http('GET', '/.well-known/did.json'), 200),
  'GET /oauth-client-metadata.json': same((who) => who.http('GET', '/oauth-client-metadata.json'), 404),
  'GET /*': same((who) => who.http('GET', '/machines/box'), 200),
  'GET /assets/*': same((who) => who.http('GET', '/assets/..%2f..%2f..%2fpackage.json'), 404),
  // None of the daemon's own API is behind what matches everything.
  'POST /*': same((who) => who.http('POST', `/apis/${API_VERSION}/namespaces/default/infras`), 404),
  'ALL /*': same((who) => who.http('DELETE', `/apis/${API_VERSION}/namespaces/default/infras`), 404),
  'ALL /console/v1/*': hidden((who) => who.page('GET /workspaces/default/ssh-key'), 404),
  'ALL /xrpc/*': same((who) => who.xrpc('GET', 'com.atproto.repo.listRecords'), 501),

  'ALL /auth/*': same(
    (who) => who.http('POST', '/auth/sign-out', {}, { origin: 'http://other.example' }),
    403,
  ),
  'POST /auth/start': same((who, her) => who.http('POST', '/auth/start', { handle: her.handle }), 200),
  'GET /auth/callback': same((who) => who.http('GET', '/auth/callback?state=a&code=b'), 302),
  'POST /auth/password': [
    (who, { handle }) => who.http('POST', '/auth/password', { handle, password: who.password }),
    401,
    401,
    200,
  ],

  'GET /console/v1/session': same((who) => who.page('GET /session'), 200),
  'GET /console/v1/objects/:plural': own((who) =>
    every([...Object.keys(OBJECTS), 'nodes', 'nodeclaims'], (plural) => who.page(`GET /objects/${plural}`)),
  ),
  'GET /console/v1/objects/:plural/:name': hidden(eachObject('GET')),
  'GET /console/v1/objects/:plural/:name/why': hidden(eachObject('GET', '/why')),
  ...page('GET /contracts/:name/chain', hidden),
  ...page('GET /clusters/:name/history', hidden),
  ...page('GET /clusters/:name/kubeconfigs', hidden),
  ...page('POST /clusters/:name/kubeconfigs', hidden, () => ({})),
  ...page('PATCH /clusters/:name', hidden, () => ({ running: true })),
  ...page('GET /addresses', own),
  ...page('POST /addresses', hidden, () => PORT),
  ...page('GET /keys', own),
  'POST /console/v1/keys': own((who) => who.page('POST /keys', { key: who.spareKey })),
  'POST /console/v1/contracts': malformed((who, { workspace }) =>
    who.page('POST /contracts', {
      name: 'planted',
      namespace: workspace,
      metadata: { namespace: workspace },
    }),
  ),
  'POST /console/v1/clusters': malformed((who, { workspace }) =>
    who.page('POST /clusters', { name: 'planted', namespace: workspace, metadata: { namespace: workspace } }),
  ),
  'POST /console/v1/apply': [
    async (who, { workspace: namespace }) => {
      const object = { apiVersion: API_VERSION, kind: 'Infra', metadata: { namespace, name: 'planted' } };
      const reply = await who.page('POST /apply', { yaml: JSON.stringify(object) });
      return { ...reply, status: reply.json.faults?.[0]?.field ?? reply.status };
    },
    'metadata.namespace',
    401,
    200,
  ],
  ...page('GET /sales', operators),
  ...page('POST /usage', operators, () => ({})),
  'POST /console/v1/sales/:namespace/:name/evict': operators((who, her) =>
    who.page(`POST /sales/default/${her.sale}/evict`),
  ),
  'PATCH /console/v1/bidders/:namespace/:name': operators((who) =>
    who.page('PATCH /bidders/default/local-1', { drained: true }),
  ),

  ...announcing(NSID.submitBid, NSID.bid),
  ...announcing(NSID.submitEvent, NSID.event),
  [`GET /xrpc/${NSID.getSecrets}/:name`]: secrets('GET'),
  [`POST /xrpc/${NSID.getSecrets}/:name`]: secrets('POST'),
  [`ALL /xrpc/${NSID.getSecrets}/:name`]: secrets('GET'),

  'ALL /k8s/*': [
    (who, her) => [
      who.http('GET', tenant(her), undefined, { authorization: `Bearer ${who.token}` }),
      who.http('GET', tenant(her).replace('/demo/', `/demo:${who.token}/`)),
    ],
    401,
    401,
    200,
  ],
  ...method('listClusters', own, 'GET'),
  ...method('listKubeconfigs', hidden, 'GET', () => DEMO),
  ...method('getKubeconfig', hidden, 'POST', () => DEMO),
  ...method('controlPlaneUp', hidden, 'POST', () => DEMO),
  ...method('setPublishInfra', hidden, 'POST', () => ({ ...DEMO, publishInfra: false })),
  ...method('kubectlApplyServerSide', hidden, 'POST', () => job('other')),
  ...method('getJob', hidden, 'GET', () => ({ cluster: 'demo', namespace: 'default', name: 'job' })),
  // For her it is a repeat. For Bob it would be a second cluster of his own.
  ...method(
    'createCluster',
    (ask) => [ask, 403, 401, 200],
    'POST',
    () => DEMO,
  ),
  ...method('listAddresses', own, 'GET'),
  ...method('addAddress', hidden, 'POST', () => ({ ...PORT, port: 8081 })),

  [`WS /xrpc/${METHODS.subscribeClusters}`]: [(who) => who.subscribe(), 101, 401, 101],

  ...method('removeAddress', hidden, 'POST', () => ({ ...PORT, port: 8081 })),
  ...page('POST /addresses/remove', hidden, () => PORT),
  'DELETE /console/v1/keys/:id': hidden((who, her) =>
    who.page(`DELETE /keys/${encodeURIComponent(her.fingerprint)}`),
  ),
  'DELETE /console/v1/clusters/:name/kubeconfigs/:id': hidden((who, her) =>
    who.page(`DELETE /clusters/demo/kubeconfigs/${her.grants[0]}`),
  ),
  ...method('revokeKubeconfig', hidden, 'POST', (her) => ({ ...DEMO, id: her.grants[1] })),
  ...method('controlPlaneDown', hidden, 'POST', () => DEMO),
  ...page('POST /contracts/:name/extend', hidden, () => ({ ttlSeconds: 2 * 86_400 })),
  'POST /console/v1/contracts/:name/release': hidden((who) => who.page('POST /contracts/box/release')),
  ...method('deleteCluster', hidden, 'POST', () => DEMO),
  'DELETE /console/v1/objects/:plural/:name': hidden((who) =>
    Object.entries(OBJECTS)
      .filter(([plural]) => plural !== 'clusters' || !who.isAlice)
      .map(([plural, name]) => who.page(`DELETE /objects/${plural}/${name}`)),
  ),
  'POST /auth/sign-out': same((who) => who.signOut(), 200),
  ...method(
    'revokeIdentity',
    (ask) => [ask, 403, 401, 200],
    'POST',
    ({ did }) => ({ did }),
  ),
};

function job(name) {
  const pod = { restartPolicy: 'Never', containers: [{ name, image: SECRET }] };
  const spec = { suspend: true, template: { spec: pod } };
  const manifest = { apiVersion: 'batch/v1', kind: 'Job', metadata: { namespace: 'default', name }, spec };
  return { cluster: 'demo', namespace: 'default', manifest };
}

test('every route has a case', () => {
  expect(Object.keys(CASES).toSorted()).toEqual(gatewayRoutes().toSorted());
});

test("two accounts cannot see or touch each other's machines, clusters, secrets or event streams", async () => {
  const gateway = await anSshGateway({ operator: newUser({ env: sharedCache }) });
  const [alice, bob] = [await gateway.member('alice'), await gateway.member('bob')];
  const as = { alice: caller(gateway, { ...alice, isAlice: true }, alice), bob: caller(gateway, bob, alice) };
  await as.bob.ok('POST /clusters', { name: 'his', spec: { running: false } });
  as.bob.token = tokenIn(await as.bob.ok('POST /clusters/his/kubeconfigs', {}));
  const kinds = [...Object.keys(OBJECTS), 'nodes', 'nodeclaims'];
  const live = await as.bob.connect(`/live?kinds=${kinds}&workspace=${alice.workspace}`);
  const stream = await as.bob.subscribe();
  const her = await furnish(gateway, alice, as.alice);
  const outsiders = [caller(gateway, {}, alice), caller(gateway, forged(bob, alice), alice)];
  const before = await her.state();

  const heard = [];
  for (const [route, [ask, forBob, forStranger]] of Object.entries(CASES)) {
    for (const who of [as.bob, ...outsiders]) {
      const replies = await repliesTo(ask, who, her);
      // A bad signature makes the gateway look the key up again, which it rations.
      const rationed = who.serviceAuth && route.includes('/xrpc/') ? [429] : [];
      expectAll(
        replies,
        who === as.bob ? forBob : [forStranger, rationed].flat(),
        `${route}, for ${who.handle ?? 'a stranger'}`,
      );
      heard.push(...replies.map(({ text, headers }) => [route, text, headers]));
    }
  }

  // What has no route table: the console's WebSockets, upgrades to her API server, and ssh.
  const terminal = await as.bob.connect(`/contracts/box/terminal?uid=${her.uid}`);
  await terminal.closed;
  expect(terminal.messages).toMatchObject([{ type: 'error', reason: 'NotFound' }]);
  expect(await as.bob.connect('/live?kinds=sales')).toEqual({ refused: 403 });
  for (const path of ['/live?kinds=infras', '/contracts/box/terminal'])
    for (const who of outsiders) expect(await who.connect(path)).toEqual({ refused: 401 });
  for (const who of [as.bob, ...outsiders]) {
    const watch = await who.upgrade(`${tenant(her)}?watch=1`, { authorization: `Bearer ${who.token}` });
    expect(watch.status).toBe(401);
  }
  for (const as of ['', '+box'])
    expect(await alice.ssh('cat /root/secret', { as, key: bob.key })).toMatchObject({
      code: 255,
      stdout: '',
    });

  // The same names are free in his workspace, and lead to nothing of hers.
  await as.bob.ok('POST /contracts', { name: 'box', spec: { secretsRef: { path: 'shop/db' } } });
  await expect
    .poll(() => as.bob.ok('GET /objects/computecontracts/box'), SLOW)
    .toMatchObject({ status: { reason: 'SecretMissing' } });
  await as.bob.ok('DELETE /objects/computecontracts/box');
  for (const path of ['accounts/member', 'gateway/sessions/a', `../${alice.workspace}/shop/db`])
    expect((await as.bob.page('POST /contracts', { spec: { secretsRef: { path } } })).status).toBeOneOf([
      403, 422,
    ]);

  expect(await her.state()).toEqual(before);
  expect(await alice.ssh('cat /root/secret', { as: '+box' })).toMatchObject({ code: 0, stdout: SECRET });

  const told = [];
  for (const [route, [ask, , , forAlice]] of Object.entries(CASES)) {
    const replies = await repliesTo(ask, as.alice, her);
    expectAll(replies, forAlice, `${route}, for Alice`);
    told.push(...replies.map(({ text }) => text));
  }

  // His streams were open from before she had anything, and they still work.
  await as.bob.ok('DELETE /objects/clusters/his');
  await expect.poll(() => JSON.stringify(live.messages), SLOW).toContain('deletionTimestamp');
  await expect.poll(() => stream.frames.join(), SLOW).toContain('Draining');
  heard.push(['live', live.messages], ['subscribeClusters', stream.frames]);
  for (const mark of her.marks) {
    expect(told.join(), 'a mark that she herself is never shown proves nothing').toContain(mark);
    expect(heard.filter((each) => JSON.stringify(each).includes(mark))).toEqual([]);
  }
  expect(stream.frames.join()).not.toContain('demo');
});

test("a member's rentals keep to the quotas, also as the operator changes them", async () => {
  const gateway = await anSshGateway();
  const alice = await gateway.member('alice');
  const { ok, page: call } = caller(gateway, alice, alice);
  await gateway.operator.change('gatewayapi gateway', { quotas: { machines: 1, lifetimeSeconds: 3600 } });
  const requester = () => gateway.operator.json(`get requester member -n ${alice.workspace}`);
  await expect.poll(requester, SLOW).toMatchObject({ spec: { quotas: { machines: 1 } } });
  const replies = await every([...'abc'], (name) => call('POST /contracts', { name }));
  expect(replies.map(({ status }) => status).toSorted()).toEqual([201, 403, 403]);
  expect((await ok('GET /session')).quotas).toContainEqual({
    name: 'machines',
    unit: 'count',
    used: 1,
    limit: 1,
  });
  await expect.poll(alice.contracts, SLOW).toMatchObject([{ status: { phase: 'Held', ttlSeconds: 3600 } }]);
  expect((await alice.ssh('true')).stderr).toContain('the quota of machines is 1, with 1 in use');

  // What does not come through her store, as a cluster's nodes do not.
  const write = (name, spec) => {
    const object = { apiVersion: API_VERSION, kind: 'ComputeContract', metadata: { name }, spec };
    return gateway.operator.ok(`apply -n ${alice.workspace} -f -`, { input: JSON.stringify(object) });
  };
  const why = (name) => gateway.operator.ok(`why contract/${name} -n ${alice.workspace}`);
  await write('node', { nodeJoin: { clusterRef: DEMO } });
  await expect.poll(() => why('node'), SLOW).toContain('must have a kernel of their own');
  await write('more', {});
  await expect.poll(() => why('more'), SLOW).toContain('waiting for room: the quota of machines is 1');
  await gateway.operator.change('gatewayapi gateway', { quotas: { machines: 2 } });
  await expect
    .poll(() => ok('GET /objects/computecontracts/more'), SLOW)
    .toMatchObject({ status: { phase: 'Held' } });
});

async function repliesTo(ask, who, her) {
  return Promise.all([await ask(who, her)].flat());
}

function expectAll(replies, status, what) {
  for (const reply of replies) expect.soft(reply.status, `${what}: ${reply.text}`).toBeOneOf([status].flat());
}

function tokenIn({ kubeconfig }) {
  return /token: (\S+)/.exec(kubeconfig)[1];
}

/** Bob's own cookie and tokens, altered to name Alice. */
function forged(bob, alice) {
  async function serviceAuth(...wanted) {
    const [header, claims, signature] = (await bob.serviceAuth(...wanted)).split('.');
    const altered = { ...JSON.parse(Buffer.from(claims, 'base64url')), iss: alice.did };
    return [header, Buffer.from(JSON.stringify(altered)).toString('base64url'), signature].join('.');
  }
  return { handle: 'a forger', cookie: bob.cookie.replace(bob.workspace, alice.workspace), serviceAuth };
}

/** Every request also names the workspace of `aimedAt`, wherever a route might look for one. */
function caller(gateway, person, aimedAt) {
  const { url } = gateway;
  const { cookie, serviceAuth } = person;
  const { call, ok, connect } = pageAt(url, cookie);
  const aim = { namespace: aimedAt.workspace, workspace: aimedAt.workspace, did: aimedAt.did };
  const bearer = async (...wanted) =>
    serviceAuth && { authorization: `Bearer ${await serviceAuth(...wanted)}` };
  const json = { 'content-type': 'application/json' };
  const http = (method, path, body, headers) =>
    send(url, path, {
      method,
      headers: { ...json, ...(cookie && { cookie }), ...headers },
      body: JSON.stringify(body),
    });

  async function upgrade(path, headers) {
    const socket = new WebSocket(url.replace('http', 'ws') + path, { headers });
    const frames = [];
    socket.on('message', (bytes) => frames.push(bytes.toString())).on('error', () => {});
    onTestFinished(() => socket.terminate());
    const refused = once(socket, 'unexpected-response').then(([, { statusCode }]) => statusCode);
    return { frames, status: await Promise.race([once(socket, 'open').then(() => 101), refused]) };
  }

  return {
    password: 'a guess',
    token: '0123456789.guess',
    ...person,
    spareKey: readFileSync(`${gateway.newKey()}.pub`, 'utf8'),
    ok,
    connect,
    http,
    upgrade,
    page: (route, body) => call(`${route}?${new URLSearchParams(aim)}`, body),
    async xrpc(verb, nsid, input = {}, audience) {
      // These refuse a field that they do not know, before they look for anything.
      const whole = [METHODS.addAddress, METHODS.removeAddress].includes(nsid) ? input : { ...aim, ...input };
      const [query, body] = verb === 'GET' ? [`?${new URLSearchParams(whole)}`] : ['', whole];
      return http(verb, `/xrpc/${nsid}${query}`, body, await bearer(nsid.split('/')[0], audience));
    },
    subscribe: async () =>
      upgrade(
        `/xrpc/${METHODS.subscribeClusters}?${new URLSearchParams(aim)}`,
        await bearer(METHODS.subscribeClusters),
      ),
    /** Of another browser, so that a member's own stays signed in. */
    signOut: async () =>
      http('POST', '/auth/sign-out', {}, person.password && { cookie: await gateway.signIn(person) }),
  };
}

/** Gives Alice a machine with a secret and an address, both kinds of Infra, and a running cluster with a Secret and a Job. */
async function furnish({ operator, pdsUrl }, alice, who) {
  const inHers = `-n ${alice.workspace}`;
  writeFileSync(join(operator.cwd, 'secret'), SECRET);
  await operator.ok(`secret set shop/db /root/secret=secret ${inHers}`);
  await who.ok('POST /contracts', { name: 'box', spec: { secretsRef: { path: 'shop/db' } } });
  await who.ok('POST /clusters', DEMO);
  for (const [kind, name] of Object.entries({ Infra: 'shop', EphemeralInfra: 'batch' })) {
    const object = { apiVersion: API_VERSION, kind, metadata: { name }, spec: { description: SECRET } };
    expect((await who.ok('POST /apply', { yaml: JSON.stringify(object) })).faults).toEqual([]);
  }
  const objects = () =>
    every(Object.entries(OBJECTS), ([plural, name]) => who.ok(`GET /objects/${plural}/${name}`));
  const phases = async () =>
    (await objects()).map(({ status }) => (status.phase === 'Failed' ? status.message : status.phase));
  await expect.poll(phases, SLOW).toEqual(['Held', 'Staged', 'Staged', 'Ready']);

  const grants = [await who.ok('POST /clusters/demo/kubeconfigs', {})];
  grants.push(await who.ok('POST /clusters/demo/kubeconfigs', {}));
  who.token = tokenIn(grants[0]);
  const metadata = { namespace: 'default', name: 'hers' };
  const manifest = { apiVersion: 'v1', kind: 'Secret', metadata, data: { word: btoa(SECRET) } };
  for (const input of [job('job'), { cluster: 'demo', namespace: 'default', manifest }])
    expect((await who.xrpc('POST', METHODS.kubectlApplyServerSide, input)).status).toBe(200);
  const address = await who.ok('POST /addresses', PORT);
  const [{ fingerprint }] = (await who.ok('GET /keys')).items;
  const stored = await objects();
  const { bid, winner } = stored[0].status.contract;
  const records = {};
  for (const collection of [NSID.bid, NSID.event]) {
    const query = new URLSearchParams({ repo: winner.did, collection });
    const [{ uri, cid, value }] = (await send(pdsUrl, `/xrpc/com.atproto.repo.listRecords?${query}`)).json
      .records;
    records[collection] = { uri, cid, record: value };
  }
  const [sale] = (await operator.json('get bids')).items;

  return {
    ...alice,
    records,
    fingerprint,
    uid: stored[0].metadata.uid,
    sale: sale.metadata.name,
    grants: grants.map(({ id }) => id),
    marks: [
      SECRET,
      btoa(SECRET),
      alice.workspace,
      alice.did,
      address.url,
      fingerprint,
      bid.uri,
      grants[0].id,
      ...stored.map((each) => each.metadata.uid),
    ],
    /** All that the others might have changed. */
    async state() {
      const lists = await every(Object.keys(OBJECTS), (plural) => operator.json(`get ${plural} ${inHers}`));
      return {
        objects: lists.flatMap(({ items }) =>
          items.map(({ metadata: { uid, generation }, spec, status }) => [
            uid,
            generation,
            spec,
            status.phase,
          ]),
        ),
        secrets: await operator.ok(`secret list ${inHers}`),
        mine: await every(['/keys', '/addresses', '/clusters/demo/kubeconfigs'], (path) =>
          who.ok(`GET ${path}`),
        ),
        jobs: (
          await who.xrpc('GET', METHODS.getJob, { cluster: 'demo', namespace: 'default', name: 'other' })
        ).status,
        seller: (await operator.json('get bidder local-1')).spec,
      };
    },
  };
}
