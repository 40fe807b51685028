import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { Cache } from '../../src/control/cache.ts';
import { Collector } from '../../src/control/collector.ts';
import { systemClock as clock } from '../../src/host/clock.ts';
import { crdOf } from '../../src/kinds/crd.ts';
import { CustomResourceStore } from '../../src/store/custom-resource-store.ts';
import { KubernetesStore } from '../../src/store/kubernetes-store.ts';
import { startKubeApiServer } from '../support/kube-apiserver.ts';
import { frontOf } from '../support/kube-front.ts';
import { log } from '../support/log.ts';
import { draft, key, ME, Widget } from '../support/runtime.ts';
import { storeSuite } from '../support/store-suite.ts';

const WIDGETS = '/apis/socialweb.computer/v1alpha1/widgets';
const GONE = { kind: 'Status', code: 410, reason: 'Expired', message: 'too old resource version' };
const SLOW = { timeout: 90_000 };

let kube, token;
beforeAll(async () => {
  kube = await startKubeApiServer();
  const rbac = 'rbac.authorization.k8s.io';
  await kube.apply(
    crdOf(Widget),
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata: key('suite') },
    {
      apiVersion: `${rbac}/v1`,
      kind: 'ClusterRoleBinding',
      metadata: { name: 'suite' },
      roleRef: { apiGroup: rbac, kind: 'ClusterRole', name: 'cluster-admin' },
      subjects: [{ kind: 'ServiceAccount', ...key('suite') }],
    },
  );
  token = await kube.tokenFor('default', 'suite');
}, 300_000);
afterAll(() => kube?.stop());

/** An empty store, reached under a path prefix. */
async function setUp(access = {}) {
  for (const { metadata } of (await kube.store.list(Widget)).items) {
    await kube.store.patch(Widget, metadata, { metadata: { finalizers: null } }, ME);
    await kube.store.delete(Widget, metadata);
  }
  const front = await frontOf(kube);
  function connect() {
    const credential = async () => ({ headers: { authorization: `Bearer ${token}` } });
    const server = new KubernetesStore({ url: front.url, ca: kube.tls.ca, credential, ...access });
    const store = new CustomResourceStore(server, clock, log);
    onTestFinished(() => store.close());
    return store;
  }
  return { front, connect, runtime: { store: connect(), clock, log } };
}

async function started(part) {
  onTestFinished(() => part.stop());
  await part.start();
  return part;
}

storeSuite(async () => {
  const { connect } = await setUp();
  await started(new Collector({ store: connect(), clock, log }, [Widget]));
  async function forget() {
    await kube.store.create(Widget, draft('later'), ME);
    await kube.restart();
  }
  return { store: connect(), reopen: connect, forget };
});

describe('caches that share a watch', () => {
  const create = (name, labels) => kube.store.create(Widget, draft(name, {}, { labels }), ME);

  /** Three caches: of all widgets, of those labelled x=1, and of the one named a. */
  async function following(access) {
    const { front, runtime } = await setUp(access);
    await create('a', { x: '1' });
    const caches = [];
    for (const selector of [{}, { labels: 'x=1' }, key('a')])
      caches.push(await started(new Cache(runtime, Widget, selector)));
    await expect.poll(front.watches).toEqual([WIDGETS]);
    const namesIn = (cache) => cache.values().map(({ metadata }) => metadata.name);
    return { front, caches, seen: () => caches.map((cache) => namesIn(cache).toSorted().join('')) };
  }

  test('each see their own objects, and the watch ends with the last of them', async () => {
    const { front, caches, seen } = await following();
    await create('b', { x: '1' });
    await kube.store.patch(Widget, key('a'), { metadata: { labels: { x: '2' } } }, ME);
    await expect.poll(seen).toEqual(['ab', 'b', 'a']);
    expect(front.requests.filter(({ isWatch }) => isWatch)).toHaveLength(1);
    caches[0].stop();
    await create('c', { x: '1' });
    await expect.poll(seen).toEqual(['ab', 'bc', 'a']);
    for (const cache of caches) cache.stop();
    await expect.poll(front.watches).toEqual([]);
  });

  test('catch up after the connection has gone silent', async () => {
    const { front, seen } = await following({ silenceMs: 2000 });
    front.silence();
    await create('b', { x: '1' });
    await kube.store.delete(Widget, key('a'));
    expect(seen()).toEqual(['a', 'a', 'a']);
    await expect.poll(seen).toEqual(['b', 'b', '']);
    await expect.poll(front.watches).toEqual([WIDGETS]);
  });

  test.each([
    ['as the status of the reply', (response) => response.writeHead(410).end(JSON.stringify(GONE))],
    ['in the stream', (response) => response.end(`${JSON.stringify({ type: 'ERROR', object: GONE })}\n`)],
  ])('list once each after a 410 %s, and see what was deleted meanwhile', async (_, answer) => {
    const { front, seen } = await following();
    front.silence();
    await kube.store.delete(Widget, key('a'));
    front.intercept = ({ isWatch }, response) => {
      if (isWatch) front.intercept = undefined;
      return isWatch && answer(response);
    };
    front.requests.length = 0;
    front.cut();
    await expect.poll(seen).toEqual(['', '', '']);
    await create('b', { x: '1' });
    await expect.poll(seen).toEqual(['b', 'b', '']);
    const lists = front.requests.filter(
      ({ path, query }) => path.endsWith('/widgets') && !query.resourceVersion,
    );
    expect([lists.length, front.watches()]).toEqual([3, [WIDGETS]]);
  });

  test('have one watch after each of several restarts, and back off meanwhile', async () => {
    const { front, seen } = await following();
    let names = 'a';
    for (const name of 'bcd') {
      front.requests.length = 0;
      const began = clock.now();
      await kube.restart();
      await create(name, { x: '1' });
      names += name;
      await expect.poll(seen, SLOW).toEqual([names, names, 'a']);
      await expect.poll(front.watches, SLOW).toEqual([WIDGETS]);
      // Without backoff there would be hundreds each second.
      expect(front.requests.length).toBeLessThan(20 + (clock.now() - began) / 1000);
    }
  });
});

test('a call that the server puts off with 429 is made again', async () => {
  const { front, runtime } = await setUp();
  front.intercept = (_, response) =>
    front.requests.length < 3 && response.writeHead(429, { 'retry-after': 0 }).end();
  expect(await runtime.store.create(Widget, draft('a'), ME)).toMatchObject({ kind: 'Widget' });
  expect(front.requests).toHaveLength(3);
});

test('a failure to reach the server says when it is over', async () => {
  const { front, runtime } = await setUp();
  front.intercept = (_, response) => response.destroy();
  const outage = await runtime.store.get(Widget, key('a')).catch((error) => error);
  expect(outage).toMatchObject({ reason: 'Unreachable', next: expect.stringContaining('kubectl') });
  await expect.poll(() => front.requests.length).toBeGreaterThan(1);
  expect(await Promise.race([outage.over, 'not over'])).toBe('not over');
  front.intercept = undefined;
  await outage.over;
});
