import { expect, onTestFinished, test, vi } from 'vitest';
import { ME, quiet, testRuntime } from '../../../test/support/runtime.ts';
import { Cluster } from '../../kinds/cluster.ts';
import { quotas } from '../../kinds/quotas.ts';
import { LocalVault } from '../../vault/local-vault.ts';
import { Roster } from './roster.ts';

test('a write that is on its way to the store as its member is revoked is cleared up too', async () => {
  const runtime = testRuntime();
  const { store, clock } = runtime;
  const vault = new LocalVault(runtime.dir);
  const did = 'did:web:alice.test';
  const spec = { policy: 'open', revoked: [], maxMembers: 1, quotas: quotas.parse({}) };
  const server = { url: 'https://pds.test' };
  const keep = vi.fn(async () => {});
  const roster = new Roster({
    runtime,
    vault,
    keep,
    url: 'https://gateway.test',
    operator: { did, clock },
    object: () => ({ metadata: { namespace: 'default', name: 'gateway' }, spec }),
    requesterOf: async () => ({ party: { did } }),
    requesterSpec: () => ({ plcRef: server, pdsRef: server, accountRef: { path: 'accounts/member' } }),
  });
  await roster.start();
  onTestFinished(async () => (await roster.stop(), vault.close()));
  const member = await roster.enrol({ did, pdsUrl: server.url }, {});

  const create = store.create.bind(store);
  let land;
  vi.spyOn(store, 'create').mockImplementation(async (kind, draft, options) => {
    if (!options.dryRun) await new Promise((resolve) => (land = resolve));
    return create(kind, draft, options);
  });
  const metadata = { namespace: member.workspace, name: 'late' };
  const written = member.store.create(Cluster, { metadata, spec: { running: true } }, ME);
  await expect.poll(() => land, { interval: 5 }).toBeDefined();
  await roster.revoke(did);
  await quiet();
  land();
  await written;
  const isRunning = async () => (await store.get(Cluster, metadata)).spec.running;
  await expect.poll(isRunning, { interval: 5, timeout: 2000 }).toBe(false);
});
