import { join } from 'node:path';
// oxlint-disable-next-line import/no-unassigned-import
import 'reflect-metadata';
import { Pkcs10CertificateRequestGenerator } from '@peculiar/x509';
import { describe, expect, test } from 'vitest';
import { objectsOf } from '../../src/client/objects.ts';
import { canRunNodes, clusterUser, deployment } from '../support/cluster.ts';
import { sharedCache } from '../support/kubernetes.ts';
import { checkout, newUser } from '../support/tender.ts';

const JOIN_TOKENS = 'secrets -A --field-selector type=bootstrap.kubernetes.io/token';

async function expectZero(demo) {
  await demo.eventually(demo.rented).toEqual([]);
  expect([await demo.tenant('nodes'), await demo.tenant(JOIN_TOKENS)]).toEqual([[], []]);
}

describe.runIf(canRunNodes)('a cluster', () => {
  test('runs the example, from nothing to a pod and back', async () => {
    const user = newUser({ env: { ...process.env, ...sharedCache } });
    const { code, stdout, stderr } = await user.exec(['sh', join(checkout, 'examples/cluster.sh')]);
    expect([code, stdout], stderr).toEqual([0, expect.stringContaining('hello from a rented node')]);
    expect((await user.json('get clusters')).items).toEqual([]);
  });

  test('rents one machine for one pod, serves kubectl, and gives it back', async () => {
    const demo = await clusterUser();
    await demo.create();
    expect(await demo.tenant('nodes')).toEqual([]);
    await demo.apply(deployment('web', { script: 'echo ready; echo served > index.html; httpd -f -p 80' }));
    await demo.eventually(demo.running).toEqual(['demo-node1']);
    expect((await demo.tenant('nodes'))[0].status.capacity).toMatchObject({ cpu: '1', memory: '1Gi' });
    expect(await demo.tenant(JOIN_TOKENS)).toEqual([]);

    await demo.eventually(() => demo.kubectl('logs deploy/web')).toBe('ready\n');
    expect(
      await demo.start(['exec', '-i', 'deploy/web', '--', 'sh', '-c', 'cat; exit 3'], { input: 'in' }),
    ).toMatchObject({ code: 3, stdout: 'in' });
    const forward = demo.start('port-forward --address 127.0.0.1 deploy/web :80');
    await forward.said('-> 80');
    expect(await (await fetch(`http://${/127\S+/.exec(forward.output.stdout)}`)).text()).toBe('served\n');
    forward.child.kill();
    expect(await demo.ok('why cluster/demo')).toMatch(
      /node\/demo-node1 is Running[^]*nodeclaim\/[^]*computecontract\/[^]*bid\/[^]*namespacevm\/\S+ is Running/,
    );

    await demo.kubectl('delete deploy web');
    await expectZero(demo);
    expect(await demo.sold()).toBe(1);
  });

  test('rents what the requests need: three apart, twenty together, and nothing for a pod that cannot fit', async () => {
    const demo = await clusterUser();
    await demo.create('--idle-hold 1s --max-nodes 3');
    await demo.apply(deployment('huge', { requests: { cpu: '4000' } }));
    await demo
      .eventually(() => demo.kubectl('get events --field-selector source=tender-scaler'))
      .toContain('TooLarge');
    expect(await demo.ok('why cluster/demo')).toMatch(/pod\/default\/huge-\S+ .*TooLarge/);
    expect(await demo.rented()).toEqual([]);

    await demo.apply(deployment('apart', { replicas: 4, apart: true }));
    await demo.eventually(async () => new Set(await demo.running()).size).toBe(3);
    const nodes = await demo.ours('nodes');
    const [lastAsked, firstJoined] = [
      nodes.map((node) => node.metadata.creationTimestamp),
      nodes.map((node) => node.status.joinedAt),
    ];
    expect(lastAsked.toSorted().at(-1) < firstJoined.toSorted()[0]).toBe(true);
    expect(await demo.ok('why cluster/demo')).toContain('MaxNodes');
    await demo.kubectl('delete deploy apart huge');
    await expectZero(demo);
    expect(await demo.sold()).toBe(3);

    await demo.apply(deployment('small', { replicas: 20, requests: { cpu: '25m', memory: '16Mi' } }));
    await demo.eventually(async () => (await demo.running()).length).toBe(20);
    expect(await demo.sold()).toBe(4);
  });

  test('replaces a node whose guest was killed, from another bidder', async () => {
    const demo = await clusterUser({ bidders: 2 });
    await demo.create('--idle-hold 1m');
    await demo.apply(deployment('web'));
    await demo.eventually(demo.running).toEqual(['demo-node1']);

    await demo.killGuest('demo-node1');
    // By itself, Kubernetes would move the pod only after six minutes.
    await demo.eventually(demo.running).toEqual(['demo-node2']);
    const [lost, replacement] = (await demo.ours('nodeclaims')).map(({ status }) => status);
    expect(lost).toMatchObject({
      phase: 'Lost',
      reason: 'GuestLost',
      message: expect.stringContaining('vmm_exited'),
    });
    expect(replacement.winner).not.toBe(lost.winner);
    expect((await demo.tenant('nodes')).map(({ metadata }) => metadata.name)).toEqual(['demo-node2']);

    await demo.killDaemon();
    expect((await demo.json('get cluster demo')).status.scaler.denials).toMatchObject([{ did: lost.winner }]);
  });

  const PHASES = ['Pending', 'Bidding', 'Provisioning', 'Joining', 'Running'];

  test('neither rents twice nor leaks, whichever phase of a claim the daemon is killed in', async () => {
    const demo = await clusterUser();
    await demo.create();
    for (const [round, phase] of [...PHASES, 'deleting'].entries()) {
      const { pid } = await demo.json('status');
      const { seen } = await demo.whenClaim(
        ({ metadata, status }) => (metadata.deletionTimestamp ? 'deleting' : status.phase) === phase,
      );
      const killed = seen.then(() => process.kill(pid, 'SIGKILL')).then(() => demo.ok('up'));
      await demo.apply(deployment('web'));
      await demo.eventually(async () => (await demo.running()).length).toBe(1);
      await demo.kubectl('delete deploy web');
      await killed;
      await expectZero(demo);
      expect([phase, await demo.sold()]).toEqual([phase, round + 1]);
    }
  });

  test('releases everything when it is deleted, whichever phase a claim is in', async () => {
    const demo = await clusterUser();
    for (const phase of PHASES) {
      await demo.create();
      const clusters = objectsOf(demo.api, 'clusters');
      const cluster = await clusters.get('demo');
      const { seen } = await demo.whenClaim(({ status }) => status.phase === phase);
      const deleted = seen.then(() => clusters.delete(cluster));
      await demo.apply(deployment('web'));
      await deleted;
      expect([phase, await demo.rented(), await demo.ours('clusterlinks')]).toEqual([phase, [], []]);
    }
  });

  test('adopts a node whose claim was lost, admits no impostor, and starts from zero after a stop', async () => {
    const demo = await clusterUser();
    await demo.create('--idle-hold 1m');
    await demo.apply(deployment('web'));
    await demo.eventually(demo.running).toEqual(['demo-node1']);
    const [pod] = await demo.tenant('pods');

    const claims = objectsOf(demo.api, 'nodeclaims');
    await claims.delete(await claims.patch('demo-node1', { metadata: { finalizers: null } }));
    await demo
      .eventually(() => demo.ours('nodeclaims'))
      .toMatchObject([{ spec: { adoptJoinedNode: {} }, status: { phase: 'Running' } }]);
    await demo.eventually(() => demo.kubectl(`logs ${pod.metadata.name}`)).toBe('ready\n');
    expect(await demo.sold()).toBe(1);

    await demo.apply({ apiVersion: 'v1', kind: 'Node', metadata: { name: 'demo-node2' } });
    await demo.eventually(async () => (await demo.tenant('nodes')).length).toBe(1);
    const input = JSON.stringify(await requestFor('demo-node1'));
    await demo.kubectl(
      'create --validate=false --as system:bootstrap:abcdef --as-group system:bootstrappers -f -',
      { input },
    );
    await demo.eventually(() => demo.kubectl('get csr impostor')).toContain('Denied');

    await demo.ok('cluster stop demo');
    await demo.eventually(demo.rented).toEqual([]);
    await demo.ok('cluster start demo');
    await demo.eventually(demo.running).toEqual(['demo-node2']);
  });
});

async function requestFor(node) {
  const signingAlgorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
  const keys = await crypto.subtle.generateKey(signingAlgorithm, false, ['sign', 'verify']);
  const csr = await Pkcs10CertificateRequestGenerator.create({
    name: `O=system:nodes, CN=system:node:${node}`,
    keys,
    signingAlgorithm,
  });
  return {
    apiVersion: 'certificates.k8s.io/v1',
    kind: 'CertificateSigningRequest',
    metadata: { name: 'impostor' },
    spec: {
      request: Buffer.from(csr.toString('pem')).toString('base64'),
      signerName: 'kubernetes.io/kube-apiserver-client-kubelet',
      usages: ['digital signature', 'client auth'],
    },
  };
}
