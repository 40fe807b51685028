import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { Directory } from '../../src/atproto/directory.ts';
import { generateSecret, importKey } from '../../src/atproto/keys.ts';
import { Repos } from '../../src/atproto/repos.ts';
import { startBidder } from '../../src/bidder/bidder.ts';
import { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { ComputeVM } from '../../src/kinds/compute-vm.ts';
import { usesStreams } from '../../src/kinds/delivery.ts';
import { DenoSandbox, NamespaceVM, QemuVM } from '../../src/kinds/machine.ts';
import { Bidder, Requester } from '../../src/kinds/parties.ts';
import { Backend } from '../../src/machines/backend.ts';
import { NSID } from '../../src/market/nsid.ts';
import { createParty } from '../../src/market/party.ts';
import { vouch } from '../../src/market/vouch.ts';
import { guardedHttp } from '../../src/net/http.ts';
import { startRequester } from '../../src/requester/requester.ts';
import { SqliteStore } from '../../src/store/sqlite-store.ts';
import { FakeClock } from './clock.ts';
import { FakeDriver } from './fake-driver.ts';
import { log } from './log.ts';
import { serve, startNetwork } from './network.ts';
import { scratch } from './scratch.ts';

export const ISSUER = 'http://127.0.0.1:1';
export const BY_TEST = { manager: 'test' };
export const keyOf = (name) => ({ namespace: 'default', name });

const WRITES = ['create', 'update', 'patch', 'apply', 'delete', 'put', 'remove'];
const KINDS = { namespace: NamespaceVM, qemu: QemuVM, deno: DenoSandbox };
const REFS = { plcRef: { name: 'plc' }, pdsRef: { name: 'pds' }, accountRef: { path: 'account' } };

const firehoseOf = ({ relayUrl }) => [{ protocol: 'firehose', url: relayUrl }];

/** A requester and its bidders, each as if in a process of its own, on a clock that moves only when told to. */
export async function startMarket({
  bidders: wanted = [{}],
  requester: spec = {},
  follow = firehoseOf,
  relayUrls,
} = {}) {
  const clock = new FakeClock();
  const network = await startNetwork({ clock });
  const sources = await follow(network);
  const streamsOf = (side) =>
    usesStreams(side.object.spec) ? { sources, dir: (side.dir ??= scratch()) } : undefined;
  const requester = await newSide(network, async (options, side) => {
    side.object ??= await side.store.create(
      Requester,
      { metadata: keyOf('requester'), spec: { ...REFS, bidWindowSeconds: 300, ...spec } },
      BY_TEST,
    );
    return startRequester({
      ...options,
      object: side.object,
      relayUrls: relayUrls ?? [network.relayUrl],
      streams: streamsOf(side),
    });
  });
  const bidders = await Promise.all(wanted.map((each) => newBidder(network, requester, streamsOf, each)));

  /** Waits for `read()` to match while time passes, as retries need it to. */
  const eventually = (read) => expect.poll(() => clock.advance(100).then(read), { interval: 5 });
  const status = async (name = 'a') => (await requester.store.get(ComputeContract, keyOf(name)))?.status;

  const market = {
    clock,
    network,
    requester,
    bidders,
    bidder: bidders[0],
    eventually,
    status,
    ask: (fields = {}, name = 'a') =>
      requester.store.create(
        ComputeContract,
        { metadata: keyOf(name), spec: { vmReadyTimeoutSec: 3600, ...fields } },
        BY_TEST,
      ),
    release: (name = 'a') =>
      requester.store.patch(ComputeContract, keyOf(name), { spec: { release: true } }, BY_TEST),

    /** With the clock standing still, so that only events can have brought it about. */
    async expectStatus(expected, name = 'a') {
      await expect.poll(() => status(name)).toMatchObject(expected);
      return status(name);
    },

    async rent(fields = {}, name = 'a') {
      await market.ask(fields, name);
      return market.expectStatus({ phase: 'Held' }, name);
    },

    async expectNothingLeft() {
      for (const bidder of bidders) {
        await eventually(async () => ({
          machines: Object.values(bidder.drivers).flatMap(({ machines }) => [...machines.keys()]),
          objects: (await Promise.all([ComputeVM, ...Object.values(KINDS)].map(bidder.list))).flat(),
          secrets: [...bidder.vault.keys()].filter((path) => path.startsWith('guests/')),
          sales: bidder.instance?.sales(),
        })).toEqual({ machines: [], objects: [], secrets: [], sales: 0 });
      }
    },
  };
  return market;
}

async function newBidder(
  network,
  requester,
  streamsOf,
  {
    trusts = true,
    trusted = true,
    driver = new FakeDriver(),
    others,
    freeDisk = () => 2 ** 40,
    issuer = ISSUER,
    ...spec
  },
) {
  const drivers = { namespace: driver, ...others };
  const bidder = await newSide(network, async ({ mortal, ...options }, side) => {
    const capacity = { cpus: 8, mem: '8G', disk: '100G' };
    side.object ??= await side.store.create(
      Bidder,
      {
        metadata: keyOf('seller'),
        spec: { ...REFS, guestControlPlaneRef: { name: 'guests' }, capacity, ...spec },
      },
      BY_TEST,
    );
    const vault = { workspace: () => options.secrets };
    const backends = Object.entries(drivers).map(
      ([name, each]) => new Backend(options.runtime, vault, name, KINDS[name], mortal(each)),
    );
    await Promise.all(backends.map(({ machines }) => machines.start()));
    const stopping = (stop) => Promise.all([stop?.(), ...backends.map((backend) => backend.stop())]);
    try {
      const instance = await startBidder({
        ...options,
        object: side.object,
        backends,
        freeDisk,
        issuer,
        streams: streamsOf(side),
      });
      return { ...instance, backends, stop: () => stopping(instance.stop) };
    } catch (error) {
      await stopping();
      throw error;
    }
  });
  onTestFinished(() => Object.values(drivers).forEach((each) => each.resumeAll()));
  await Promise.all([
    trusts && vouch(bidder.party, requester.did),
    trusted && vouch(requester.party, bidder.did),
  ]);
  const terminations = () => network.repos.list(bidder.did, NSID.terminated);
  return Object.assign(bidder, { driver, drivers, terminations });
}

/** What outlives a process (account, store, vault and port), and the means to kill the process and start another. */
async function newSide(network, start) {
  const { clock, plcUrl } = network;
  const [account, key] = await Promise.all([network.newAccount(), importKey(generateSecret())]);
  const store = new SqliteStore(join(scratch(), 'objects.db'), clock);
  onTestFinished(() => store.close());
  const vault = new Map();
  let die;

  const side = {
    did: account.did,
    store,
    vault,
    secrets: secretsIn(vault),
    /** For the test to act as this account. */
    party: createParty({ ...network, account, key }),
    /** Calls to the store, the vault, the driver and the account. */
    calls: 0,
    /** Whose repos this side cannot read. */
    unreadable: new Set(),
    /** Stands between the process and each of its writes to the store or the vault. */
    onWrite: undefined,
    list: async (kind) => (await store.list(kind)).items,
    /** From this moment nothing that the process does has any effect. */
    kill() {
      die();
      return (side.stopped ??= service.stop());
    },
    async restart() {
      await side.kill();
      side.stopped = undefined;
      await service.start();
    },
  };

  const service = await serve(async (url) => {
    const http = guardedHttp(['127.0.0.1']);
    let dead = false;
    die = () => {
      dead = true;
      side.instance = undefined;
      http.close();
    };
    const mortal = (target, watched = false) =>
      intercept(target, (name, call, args) => {
        if (dead) return Promise.reject(new Error('the process is dead'));
        side.calls++;
        if (target.health?.outage) return Promise.reject(target.health.outage);
        return watched && side.onWrite && WRITES.includes(name) ? side.onWrite(call, ...args) : call();
      });
    const directory = new Directory({ http, clock, plcUrl });
    const repos = intercept(new Repos({ http, directory }), (_name, call, [subject]) =>
      [...side.unreadable].some((did) => String(subject).includes(did))
        ? Promise.reject(new Error('the repo is down'))
        : call(),
    );
    const party = createParty({ account: mortal(account), key, directory, repos, http, clock });
    const runtime = { store: mortal(store, true), clock, log };
    const instance = await start({ runtime, party, url, secrets: mortal(side.secrets, true), mortal }, side);
    Object.assign(side, { instance: dead ? undefined : instance, url });
    const close = () => {
      const stopped = instance.stop();
      die();
      return stopped;
    };
    return { fetch: instance.site.fetch, upgrade: instance.site.upgrade, close };
  });
  return side;
}

/** `target`, with its methods called through `around`. Those that return no promise are left alone. */
function intercept(target, around) {
  return new Proxy(target, {
    get(_, name) {
      const member = target[name];
      if (typeof member !== 'function') return member;
      if (['watch', 'leastMemory', 'keepWarm', 'obstacle'].includes(name)) return member.bind(target);
      return (...args) => around(name, () => member.apply(target, args), args);
    },
  });
}

function secretsIn(vault) {
  const listeners = new Set();
  const secrets = {
    get: async ({ path, key = 'value' }) => vault.get(path)?.[key],
    async put({ path, key = 'value' }, value) {
      vault.set(path, { ...vault.get(path), [key]: value });
      for (const listener of listeners) listener(path);
    },
    health: { outage: undefined, steadySince: 0 },
    list: async (prefix = '') =>
      [...vault]
        .filter(([path]) => path.startsWith(prefix))
        .flatMap(([path, values]) => Object.keys(values).map((key) => ({ path, key }))),
    watch(listener) {
      listeners.add(listener);
      return () => listeners.delete(listener);
    },
    remove: async (path) => void vault.delete(path),
    async ensure(ref, make) {
      if ((await secrets.get(ref)) === undefined) await secrets.put(ref, await make());
      return secrets.get(ref);
    },
  };
  return secrets;
}
