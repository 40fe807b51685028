import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { argumentsOf, runFiles } from '../../src/clusters/plane/configuration.ts';
import { PlaneFolder } from '../../src/clusters/plane/folder.ts';
import { identityOf } from '../../src/clusters/plane/identity.ts';
import { keptPorts, urlAt } from '../../src/clusters/plane/ports.ts';
import { loadSnapshot, saveSnapshot, SNAPSHOT } from '../../src/clusters/plane/snapshot.ts';
import { ensureProgram } from '../../src/host/install/ensure.ts';
import { LocalVault } from '../../src/vault/local-vault.ts';
import { scratch } from '../support/scratch.ts';
import { start } from '../support/tender.ts';

const { signal } = new AbortController();

/** A control plane's etcd, with none of Kubernetes. */
async function startEtcd(snapshot) {
  const [etcd, etcdctl] = [await ensureProgram('etcd'), await ensureProgram('etcdctl')];
  const folder = new PlaneFolder(scratch());
  const { dir } = folder;
  onTestFinished(() => folder.halt());
  folder.create();
  const ports = await keptPorts(join(dir, 'ports.json'), undefined);
  if (snapshot) {
    writeFileSync(join(dir, SNAPSHOT), snapshot);
    await loadSnapshot(dir, etcdctl, ports);
  }
  const identity = await identityOf(new LocalVault(scratch()).workspace('default'), 'demo', Date.now());
  folder.writeRunFiles(await runFiles(identity, ports, Date.now()));
  await folder.processes.etcd.startIfDue([etcd, ...argumentsOf('etcd', ports)], Date.now());

  const access = [
    `--endpoints=${urlAt(ports.etcd)}`,
    '--cacert=run/etcd-ca.crt',
    '--cert=run/etcd-client.crt',
    '--key=run/etcd-client.key',
  ];
  const ask = async (args, input = '') =>
    (await start([etcdctl, ...access, ...args], { cwd: dir, env: {}, input })).stdout.trim();
  await expect.poll(() => ask(['put', 'up', 'yes']), { timeout: 60_000 }).toBe('OK');
  async function save() {
    const file = join(scratch(), 'snapshot');
    await saveSnapshot(dir, file, signal);
    return readFileSync(file);
  }
  return { ask, save, halt: () => folder.halt(), get: (key) => ask(['get', '--print-value-only', key]) };
}

test('a snapshot of a running etcd, or of a stopped one, starts another, and a damaged one does not', async () => {
  const first = await startEtcd();
  const large = 'x'.repeat(500_000);
  await first.ask(['put', 'early'], large);
  const running = await first.save();
  await first.ask(['put', 'late', 'too']);
  await first.halt();
  const stopped = await first.save();

  for (const [snapshot, late] of [
    [running, ''],
    [stopped, 'too'],
  ]) {
    const heir = await startEtcd(snapshot);
    expect([(await heir.get('early')) === large, await heir.get('late'), await heir.get('up')]).toEqual([
      true,
      late,
      'yes',
    ]);
  }
  await expect(startEtcd(running.fill(1, 9000, 9001))).rejects.toMatchObject({
    reason: 'BadSnapshot',
    message: expect.stringContaining('sha256'),
  });
});
