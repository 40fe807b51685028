import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { log } from '../../test/support/log.ts';
import { draft, key, ME, quiet, testRuntime } from '../../test/support/runtime.ts';
import { Plc } from '../kinds/network.ts';
import { guardedHttp } from '../net/http.ts';
import { listen } from '../net/listen.ts';
import { authority, issue } from '../vault/certificates.ts';
import { LocalVault } from '../vault/local-vault.ts';
import { Supervisor } from './supervisor.ts';

const finalizer = 'x.test/drain';

function gate() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return { open, opened };
}

async function supervise({ prepare, drain, stop, ...options } = {}) {
  const warn = vi.fn();
  const runtime = { ...testRuntime(), log: { ...log, child: () => ({ ...log, warn }) } };
  const { store, clock } = runtime;
  const history = [];
  const contexts = [];
  async function start(context) {
    await prepare?.(context);
    const number = contexts.push(context);
    history.push(`start ${number}`);
    return {
      site: { fetch: () => new Response('hello') },
      drain,
      async stop() {
        await stop?.();
        history.push(`stop ${number}`);
      },
    };
  }
  const vault = new LocalVault(join(runtime.dir, 'vault'));
  const shared = { dir: runtime.dir, vault, peers: new Map() };
  const supervisor = new Supervisor(runtime, { kind: Plc, start, ...options }, shared);
  onTestFinished(() => supervisor.stop().then(() => vault.close()));
  await supervisor.start();
  const status = async (name = 'a') => (await store.get(Plc, key(name)))?.status;
  return {
    ...runtime,
    supervisor,
    secrets: vault.workspace(key('a').namespace),
    history,
    contexts,
    warn,
    status,
    phase: async (name) => (await status(name))?.phase,
    create: async (spec, name = 'a') => supervisor.settled(await store.create(Plc, draft(name, spec), ME)),
    change: async (spec) => supervisor.settled(await store.patch(Plc, key('a'), { spec }, ME)),
    remove: (name = 'a') => store.delete(Plc, key(name)).then(quiet),
    async exit(error) {
      contexts.at(-1).exit(error);
      await quiet();
    },
    advance: (ms) => clock.advance(ms).then(quiet),
  };
}

test('a service is served at the endpoint in its status, and then causes no writes', async () => {
  const { store, create, status, advance } = await supervise();
  await create();
  expect(await (await fetch((await status()).endpoint)).text()).toBe('hello');
  const before = await store.list(Plc);
  await advance(600_000);
  expect(await store.list(Plc)).toEqual(before);
});

test('suspension and a new spec stop the old service first, and keep its port', async () => {
  const { create, change, phase, history } = await supervise();
  const { url } = await create();
  expect(await change({ restartPolicy: 'Never' })).toMatchObject({ url });
  await change({ suspend: true });
  await expect.poll(phase).toBe('Suspended');
  expect(await change({ suspend: null })).toMatchObject({ url });
  expect(history).toEqual(['start 1', 'stop 1', 'start 2', 'stop 2', 'start 3']);
});

test('a service that will not stop is reported, and has no successor until it does', async () => {
  const { open, opened } = gate();
  const { store, create, status, phase, advance, history } = await supervise({ stop: () => opened });
  await create();
  await store.patch(Plc, key('a'), { spec: { restartPolicy: 'Never' } }, ME).then(quiet);
  await advance(30_000);
  const [stuck, started] = [await status(), [...history]];
  open();
  expect(stuck).toMatchObject({ phase: 'Failed', message: expect.stringContaining('not stopped') });
  expect(started).toEqual(['start 1']);
  await advance(500);
  await expect.poll(phase).toBe('Ready');
});

test.each([
  ['Always', undefined, 1],
  ['OnFailure', undefined, 0],
  ['OnFailure', new Error('crash'), 1],
  ['Never', new Error('crash'), 0],
])('under %s, an exit with %s causes %i restarts', async (restartPolicy, error, restarts) => {
  const { create, exit, status, phase, advance } = await supervise();
  await create({ restartPolicy });
  await exit(error);
  expect(await status()).toMatchObject({
    phase: 'Failed',
    restarts,
    conditions: [{ reason: 'ServiceExited' }],
  });
  await advance(1000);
  await expect.poll(phase).toBe(restarts ? 'Ready' : 'Failed');
});

test('the restart delay doubles, and recovers after a stable run', async () => {
  const { clock, create, exit, phase, advance } = await supervise();
  await create();
  for (const [ran, wait] of [
    [0, 1000],
    [0, 2000],
    [0, 4000],
    [300_000, 1000],
  ]) {
    await advance(ran);
    await exit();
    expect(clock.pending[0]).toBe(wait);
    await advance(wait);
    await expect.poll(phase).toBe('Ready');
  }
});

test('a port in use is reported, and is not remembered', async () => {
  const { create, change, status } = await supervise();
  const taken = await listen({ host: '127.0.0.1', port: 0 });
  onTestFinished(() => taken.close());
  expect(await create({ serve: { port: taken.port } })).toMatchObject({ error: { reason: 'PortInUse' } });
  expect((await status()).next).toContain(String(taken.port));
  expect(await change({ serve: { port: 0 } })).toMatchObject({ phase: 'Ready' });
});

test('a quick delete and create replaces the service', async () => {
  const { create, remove, history } = await supervise();
  await create();
  await Promise.all([remove(), create()]);
  expect(history).toEqual(['start 1', 'stop 1', 'start 2']);
});

test('a deleted service runs until it has drained, and a failed drain is tried again', async () => {
  const { open, opened } = gate();
  const drain = vi.fn(() => opened).mockRejectedValueOnce(new Error('offline'));
  const { create, remove, phase, advance, history } = await supervise({ finalizer, drain });
  await create();
  await remove();
  expect(drain).toHaveBeenCalledTimes(1);
  await advance(1000);
  expect(await phase()).toBe('Ready');
  open();
  await expect.poll(phase).toBeUndefined();
  expect(history).toEqual(['start 1', 'stop 1']);
});

test('a drain that a crash cuts short does not let the object go', async () => {
  const { open, opened } = gate();
  const stop = () => (open(), quiet());
  const { create, remove, exit, phase, history } = await supervise({ finalizer, drain: () => opened, stop });
  await create();
  await remove();
  await exit(new Error('crash'));
  await expect.poll(phase).toBeUndefined();
  expect(history).toEqual(['start 1', 'stop 1', 'start 2', 'stop 2']);
});

test.each([{ suspend: true }, { restartPolicy: 'Never' }])(
  'a service that is down with %j is started to drain',
  async (spec) => {
    const [drain, prepare] = [vi.fn(), vi.fn()];
    if (!spec.suspend) prepare.mockRejectedValueOnce(new Error('crash'));
    const { create, remove, phase } = await supervise({ finalizer, drain, prepare });
    await create(spec).then(quiet);
    await remove();
    await expect.poll(phase).toBeUndefined();
    expect(drain).toHaveBeenCalledOnce();
  },
);

test('the second of a single kind fails, and can be deleted', async () => {
  const { create, remove, phase } = await supervise({ finalizer, single: true });
  await create();
  expect(await create({}, 'b')).toMatchObject({ error: { reason: 'Duplicate' } });
  await remove('b');
  expect([await phase('a'), await phase('b')]).toEqual(['Ready', undefined]);
});

test('a service waits for those that it names, and says for which', async () => {
  const prepare = ({ object, resolve }) =>
    object.metadata.name === 'a' && Promise.all(['b', 'c'].map((name) => resolve(Plc, { name })));
  const { create, status, phase } = await supervise({ prepare });
  await create();
  expect(await status()).toMatchObject({ message: 'waiting for plc/b', next: 'tender why plc/b' });
  await create({}, 'b');
  await expect.poll(status).toMatchObject({ message: 'waiting for plc/c' });
  await create({}, 'c');
  await expect.poll(phase).toBe('Ready');
});

test('settled ends for an object that has gone, a start that hangs, and a supervisor that stops', async () => {
  const { open, opened } = gate();
  const { store, supervisor, remove, advance } = await supervise({ prepare: () => opened });
  const gone = await store.create(Plc, draft('gone', { suspend: true }), ME);
  await remove('gone');
  expect(await supervisor.settled(gone)).toBeUndefined();
  const object = await store.create(Plc, draft('a'), ME);
  const slow = supervisor.settled(object);
  await advance(30_000);
  expect(await slow).toEqual({ phase: 'Starting' });
  const cut = supervisor.settled(object);
  const stopped = supervisor.stop();
  expect(await cut).toBeUndefined();
  open();
  await stopped;
});

test('a service with a certificate speaks HTTPS to those who trust its authority, under its public name', async () => {
  const { secrets, create, change, status } = await supervise();
  const serve = { tlsRef: { path: 'tls' }, publicHost: 'market.test' };
  await create({ serve });
  expect(await status()).toMatchObject({ phase: 'Failed', message: 'the vault has no "cert" at tls' });

  const ca = await authority(secrets, 'ca', 'test', Date.now());
  const credential = await issue(ca, { name: 'a', uses: ['serverAuth'], hosts: ['market.test'] }, Date.now());
  for (const [name, pem] of Object.entries(credential)) await secrets.put({ path: 'tls', key: name }, pem);
  await change({ restartPolicy: 'Never' });
  const { endpoint, port } = await status();
  expect(endpoint).toBe(`https://market.test:${port}`);

  const ask = (ca) => {
    const resolve = async () => [{ address: '127.0.0.1', family: 4 }];
    const http = guardedHttp(['market.test'], { resolve, ca });
    return http.request(endpoint).finally(() => http.close());
  };
  expect(String((await ask(ca.cert)).body)).toBe('hello');
  await expect(ask()).rejects.toMatchObject({ reason: 'Unreachable' });
});

test('a service behind a proxy gives the address of the proxy as its own', async () => {
  const { create, status } = await supervise();
  await create({ serve: { publicUrl: 'https://Market.example/' } });
  expect((await status()).endpoint).toBe('https://market.example');
});

test('a service gets its whole object with the defaults, and one with a wrong spec is never stored', async () => {
  const { store, supervisor, create, contexts } = await supervise();
  for (const spec of [{ suspend: 'yes' }, { restartPolicy: 'Often' }])
    await expect(create(spec)).rejects.toThrow(`spec.${Object.keys(spec)[0]}`);
  const metadata = { ...key('a'), labels: { a: 'b' }, annotations: { c: 'd' } };
  await supervisor.settled(await store.create(Plc, { metadata }, ME));
  expect(contexts).toMatchObject([
    {
      object: {
        metadata: { ...metadata, generation: 1 },
        spec: { restartPolicy: 'Always', serve: { port: 0 } },
      },
    },
  ]);
});

test('a start that fails is shown and logged, and tried again', async () => {
  const prepare = vi.fn().mockRejectedValueOnce(new Error('not yet'));
  const { create, status, advance, warn } = await supervise({ prepare });
  await create();
  expect(await status()).toMatchObject({ phase: 'Failed', message: 'not yet', restarts: 1 });
  expect(warn).toHaveBeenCalledWith({ error: 'not yet' }, 'service ended');
  await advance(1000);
  await expect.poll(status).toMatchObject({ phase: 'Ready', restarts: 1 });
  expect((await status()).message).toBeUndefined();
});

test('an error in the stop of a deleted service is logged, and holds up no namesake', async () => {
  const stop = vi.fn().mockRejectedValueOnce(new Error('stuck'));
  const { store, create, remove, warn } = await supervise({ stop });
  await create();
  const writes = vi.spyOn(store, 'apply');
  await remove();
  await expect.poll(() => warn.mock.calls).toEqual([[{ error: 'stuck' }, 'service did not stop cleanly']]);
  expect(writes).not.toHaveBeenCalled();
  expect(await create()).toMatchObject({ phase: 'Ready' });
});

test('a status that changes back during its write is written again, as is one whose write failed', async () => {
  const { store, create, exit, phase, advance, history } = await supervise();
  await create();
  const [{ open, opened }, apply] = [gate(), store.apply.bind(store)];
  const writes = vi
    .spyOn(store, 'apply')
    .mockImplementationOnce((...args) => opened.then(() => apply(...args)))
    .mockRejectedValueOnce(new Error('disk full'));
  await exit();
  await advance(1000);
  await expect.poll(() => history).toContain('start 2');
  open();
  await expect.poll(() => writes.mock.calls.length).toBeGreaterThan(1);
  await expect.poll(() => advance(500).then(() => phase())).toBe('Ready');
  expect(writes.mock.calls.flatMap(([, { status }]) => status?.phase ?? [])).toEqual([
    'Failed',
    'Ready',
    'Ready',
  ]);
});
