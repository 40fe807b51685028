// Several daemons on one real API server and one real Vault, under the generated RBAC.
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { API_VERSION, REPLICA_LABEL } from '../../src/kinds/names.ts';
import { Bidder } from '../../src/kinds/parties.ts';
import { NSID } from '../../src/market/nsid.ts';
import { homeOn, startInstalled } from '../support/kube-home.ts';
import { newUser } from '../support/tender.ts';
import { noVault, startVault } from '../support/vault-server.ts';

const RENTALS = 50;
const ALL_ROLES = ['requester', 'infra', 'placement'];
const patient = { timeout: 180_000, interval: 100 };
const small = { mem: '128M', disk: '1G' };

describe.skipIf(noVault)('replicas', () => {
  let vault;
  let prefixes = 0;
  beforeAll(async () => void (vault = await startVault()), 300_000);
  afterAll(() => vault?.close());

  async function apiServer() {
    const kube = await startInstalled();
    onTestFinished(() => kube.stop());
    const shared = await vault.flags(`replicas-${prefixes++}`);
    async function replica(env = {}, flags = []) {
      const user = await homeOn(kube, {
        env: { TENDER_LEASE_SECONDS: '9', ...env },
        flags: [...shared, ...flags],
      });
      const { pid, replicas } = await user.json('status');
      const { name } = replicas.find(({ isThis }) => isThis);
      const leads = async () => (await user.json('status')).replicas.find(({ isThis }) => isThis)?.leads;
      return { ...user, pid, name, leads };
    }
    const phases = async () =>
      (await kube.store.list(ComputeContract)).items.map(({ status }) => status?.phase);
    const count = async (phase) => (await phases()).filter((each) => each === phase).length;
    return { kube, replica, phases, count };
  }

  /** The host of a local market, which leads nothing, and two replicas that do the renting. */
  async function threeReplicas() {
    const server = await apiServer();
    const host = await server.replica({ TENDER_ROLES: 'none' }, ['--cpus', '64', '--disk', '100G']);
    const env = { TENDER_ROLES: ALL_ROLES.join() };
    const [first, second] = [await server.replica(env), await server.replica(env)];
    expect([await first.leads(), await second.leads()]).toEqual([ALL_ROLES, []]);
    return { ...server, host, first, second };
  }

  /** How many of each record the two sides have published. */
  async function records(user) {
    const { components } = await user.json('status');
    const of = (kind) => components.find((each) => each.kind === kind);
    async function published(kind, collection) {
      const url = `${of('Pds').endpoint}/xrpc/com.atproto.repo.listRecords?repo=${of(kind).did}&limit=100`;
      return (await (await fetch(`${url}&collection=${collection}`)).json()).records.length;
    }
    return {
      requests: await published('Requester', NSID.rfp),
      accepts: await published('Requester', NSID.accept),
      receipts: await published('Bidder', NSID.receipt),
      terminations: await published('Bidder', NSID.terminated),
    };
  }

  const faults = {
    killed: { strike: (user) => user.killDaemon(), mend: (user) => user.ok('up') },
    frozen: {
      async strike(user) {
        user.pid = (await user.json('status')).pid;
        process.kill(user.pid, 'SIGSTOP');
        onTestFinished(() => void (user.pid && process.kill(user.pid, 'SIGCONT')));
      },
      mend(user) {
        process.kill(user.pid, 'SIGCONT');
        user.pid = undefined;
      },
    },
  };

  test.for(Object.keys(faults))(
    `a leader is %s amid ${RENTALS} rentals, and the next amid their releases: each is made once, and none leaks`,
    async (fault) => {
      const { strike, mend } = faults[fault];
      const { host, first, second, phases, count } = await threeReplicas();
      const contracts = Array.from({ length: RENTALS }, (_, index) => ({ name: `m${index}`, ...small }));
      const infra = (state) => ({
        input: JSON.stringify({
          apiVersion: API_VERSION,
          kind: 'Infra',
          metadata: { name: 'many' },
          spec: { contracts: contracts.map((each) => ({ ...each, state })) },
        }),
      });

      await host.ok('apply -f -', infra('Requested'));
      await expect.poll(() => host.remains().length, patient).toBeGreaterThan(0);
      await strike(first);
      expect(await count('Held')).toBeLessThan(RENTALS);
      await expect.poll(second.leads, patient).toEqual(ALL_ROLES);
      // While the rentals that it began are still being made.
      await mend(first);
      await expect.poll(() => count('Held'), patient).toBe(RENTALS);
      expect(await first.leads()).toEqual([]);
      const made = { requests: RENTALS, accepts: RENTALS, receipts: RENTALS };
      expect(await records(host)).toEqual({ ...made, terminations: 0 });
      const guests = (await host.json('get namespacevms')).items;
      expect(guests.map(({ metadata }) => metadata.labels[REPLICA_LABEL])).toEqual(
        contracts.map(() => host.name),
      );
      expect([first.remains(), second.remains()]).toEqual([[], []]);
      expect(await first.ok('ssh many/m7 -- echo here')).toBe('here\n');

      await host.ok('apply -f -', infra('Released'));
      await expect.poll(() => count('Held'), { ...patient, interval: 10 }).toBeLessThan(RENTALS);
      await strike(second);
      expect(host.remains()).not.toEqual([]);
      await expect.poll(first.leads, patient).toEqual(ALL_ROLES);
      await mend(second);
      await expect
        .poll(async () => (await phases()).filter((each) => each !== 'Released'), patient)
        .toEqual([]);
      expect(host.remains()).toEqual([]);
      expect(await records(host)).toEqual({ ...made, terminations: RENTALS });
    },
  );

  test('what a host holds stays with it, and says so while that host is away', async () => {
    const { kube, host, first, second } = await threeReplicas();
    const key = { namespace: 'default', name: 'extra' };
    const { spec } = await host.json('get bidder local-1');
    await kube.store.create(
      Bidder,
      { metadata: key, spec: { ...spec, suspend: true } },
      { manager: 'kubectl' },
    );
    await expect
      .poll(() => kube.store.get(Bidder, key))
      .toMatchObject({
        metadata: { labels: { [REPLICA_LABEL]: host.name } },
        status: { phase: 'Suspended' },
      });
    expect(await second.tender('up --bidders 2')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(`are on the replica ${host.name}`),
    });

    await second.ok('run --hold --name dev');
    await host.killDaemon();
    await expect.poll(() => first.ok('why pds/local'), patient).toContain(`tied to the replica ${host.name}`);
    await host.ok('up');
    expect(await second.ok('ssh dev -- echo adopted')).toBe('adopted\n');
    await second.ok('release dev');
  });

  test('replicas that only rent keep their address across a change of leader, and free the machine of a lost client', async () => {
    const seller = newUser();
    await seller.ok('up --profile network,bidder --address 127.0.0.1 --shared-kernel trusted');
    const { replica, phases } = await apiServer();
    const first = await replica();
    await first.ok('join', { input: await seller.ok('invite') });
    const second = await replica();
    const address = async () => (await second.json('get requester market')).status.endpoint;
    const before = await address();
    const withSecret = () => second.ok('run --secret /root/a=- -- cat /root/a', { input: 'swordfish' });
    expect(await withSecret()).toBe('swordfish');

    const client = first.tender(['run', '--', 'sh', '-c', 'echo in; cat'], { input: null });
    await client.said('in\n');
    process.kill(first.pid, 'SIGSTOP');
    client.child.kill('SIGKILL');
    await client;
    process.kill(first.pid, 'SIGKILL');
    await expect
      .poll(async () => (await phases()).filter((each) => each !== 'Released'), patient)
      .toEqual([]);
    expect(seller.remains()).toEqual([]);
    expect((await second.json('status')).replicas).toEqual([
      { name: second.name, isThis: true, leads: ALL_ROLES },
    ]);
    expect(await withSecret()).toBe('swordfish');
    expect(await address()).toBe(before);
  });

  test('a replica that could not read the secrets is refused', async () => {
    const { kube, replica } = await apiServer();
    await replica();
    expect(await newUser().tender(['up', '--kubeconfig', kube.account])).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/secrets are in a Vault.*\n.*tender up --vault/),
    });
  });
});
