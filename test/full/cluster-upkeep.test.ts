import { X509Certificate } from 'node:crypto';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect } from 'node:tls';
import { describe, expect, onTestFinished, test } from 'vitest';
import { ControlPlanes } from '../../src/clusters/plane/control-planes.ts';
import { PlaneFolder } from '../../src/clusters/plane/folder.ts';
import { planesIn } from '../../src/clusters/plane/plane-host.ts';
import { HOUR, MINUTE, systemClock } from '../../src/host/clock.ts';
import { Cluster } from '../../src/kinds/cluster.ts';
import { issue } from '../../src/vault/certificates.ts';
import { LocalVault } from '../../src/vault/local-vault.ts';
import { canRunNodes, clusterUser, deployment, SERVE_NAME, service } from '../support/cluster.ts';
import { key, ME, testRuntime } from '../support/runtime.ts';

const DAY = 24 * HOUR;
const SLOW = { timeout: 120_000, interval: 100 };

test('a control plane gets new certificates when a third of their year is left', async () => {
  const { store, log, dir } = testRuntime();
  let behind = 250 * DAY;
  const clock = { ...systemClock, now: () => Date.now() - behind };
  const vault = new LocalVault(join(dir, 'vault'));
  const nodes = { attach: async () => async () => {}, onChange() {} };
  const planes = new ControlPlanes({
    runtime: { store, clock, log },
    vault,
    host: planesIn(join(dir, 'clusters')),
    nodes,
  });
  const { metadata } = await store.create(Cluster, { metadata: key('demo'), spec: { running: true } }, ME);
  onTestFinished(async () => {
    await planes.stop();
    await new PlaneFolder(join(dir, 'clusters', metadata.uid)).halt();
    vault.close();
  });
  await planes.start();

  /** By the certificate that it serves, while it is ready. */
  async function daysLeft() {
    const { phase, URL: url } = (await store.get(Cluster, metadata)).status;
    if (phase !== 'Ready') return undefined;
    const ca = await vault.workspace('default').get({ path: 'clusters/demo/ca', key: 'cert' });
    const socket = connect({ host: '127.0.0.1', port: new URL(url).port, ca });
    await new Promise((resolve, reject) => socket.once('secureConnect', resolve).once('error', reject));
    const { validTo } = socket.getPeerX509Certificate();
    socket.destroy();
    return Math.round((Date.parse(validTo) - Date.now()) / DAY);
  }
  await expect.poll(daysLeft, SLOW).toBe(115);
  behind = 0;
  await expect.poll(daysLeft, SLOW).toBe(365);
});

describe.runIf(canRunNodes)('a cluster', () => {
  test("renews a node's certificate that is about to expire", async () => {
    const demo = await clusterUser();
    await demo.create();
    await demo.apply(deployment('web'));
    await demo.eventually(demo.running).toEqual(['demo-node1']);
    const [[cluster], [contract]] = [await demo.ours('clusters'), await demo.ours('computecontracts')];
    const [cert, caKey] = ['ca.crt', 'ca.key'].map((name) =>
      readFileSync(join(demo.home, 'clusters', cluster.metadata.uid, 'run', name), 'utf8'),
    );
    const subject = { name: 'system:node:demo-node1', group: 'system:nodes', uses: ['clientAuth'] };
    const old = await issue(
      { cert, key: caKey },
      { ...subject, expires: Date.now() + 10 * MINUTE },
      Date.now() - DAY,
    );

    const onNode = (script, input) =>
      demo.ok(['ssh', contract.metadata.name, '--', 'sh', '-c', script], { input });
    const file = (await onNode('cat /etc/kubernetes/coredns.kubeconfig')).match(/"client-key":"(.*?)"/)[1];
    const restartKubelet =
      'for p in /proc/[0-9]*; do if grep -qx kubelet $p/comm; then kill ${p#/proc/}; fi; done';
    await onNode(`cat > ${file}; ${restartKubelet}`, old.cert + old.key);
    const left = async () =>
      Date.parse(new X509Certificate(await onNode(`cat ${file}`)).validTo) - Date.now();
    await demo.eventually(left).toBeGreaterThan(300 * DAY);
    expect(await demo.sold()).toBe(1);
  });

  test('is restored in another home from a backup taken while it ran, with new keys and new nodes', async () => {
    const [demo, other] = [await clusterUser(), await clusterUser()];
    await demo.create('--idle-hold 1s --max-nodes 7');
    await demo.kubectl('create secret generic password --from-literal=is=swordfish');
    await demo.apply(service('web'));
    await demo.apply(deployment('web', { script: SERVE_NAME }));
    await demo.eventually(demo.running).toEqual(['demo-node1']);
    const file = join(demo.cwd, 'demo.tar.gz');
    await demo.ok(['cluster', 'backup', 'demo', file]);
    await demo.kubectl('delete secret password');

    const cut = join(demo.cwd, 'cut.tar.gz');
    writeFileSync(cut, readFileSync(file).subarray(0, -2000));
    await demo.ok('backup home.tar.gz --no-cluster-data');
    for (const [user, args, message] of [
      [demo, ['cluster', 'restore', file], 'there is already a cluster "demo"'],
      [other, ['cluster', 'restore', cut], 'it is cut short'],
      [other, ['cluster', 'restore', join(demo.cwd, 'home.tar.gz')], 'tender restore FILE'],
      [other, ['restore', '--dry-run', file], 'tender cluster restore FILE'],
    ]) {
      const { code, stderr } = await user.tender(args);
      expect([code > 0, stderr]).toEqual([true, expect.stringContaining(message)]);
    }
    expect(await other.ours('clusters')).toEqual([]);

    await other.ok(['cluster', 'restore', file, '--name', 'copy']);
    expect((await other.json('cluster kubeconfigs copy')).items).toEqual([]);
    writeFileSync(join(other.cwd, 'kubeconfig'), await other.ok('cluster kubeconfig copy'));
    expect(atob(await other.kubectl('get secret password -o jsonpath={.data.is}'))).toBe('swordfish');
    await other.eventually(other.running).toEqual(['copy-node1']);
    await other
      .eventually(async () => (await other.start('exec deploy/web -- timeout 5 wget -qO- web')).stdout)
      .toMatch(/^web-/);
    expect((await other.tenant('nodes')).map(({ metadata }) => metadata.name)).toEqual(['copy-node1']);
    const { spec, status } = await other.json('get cluster copy');
    expect(spec).toEqual((await demo.json('get cluster demo')).spec);
    const withOldKey = await demo.start(`--server ${status.URL} get secrets`);
    expect(withOldKey.stderr).toContain('certificate');
    for (const { home } of [demo, other])
      expect(readdirSync(home).filter((name) => name.startsWith('.'))).toEqual([]);
  });
});
