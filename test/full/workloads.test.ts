// Ordinary applications, on a cluster that starts with no nodes and ends with none.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { canRunNodes, clusterUser, deployment, SERVE_NAME, service } from '../support/cluster.ts';
import { findHelm, noHelm } from '../support/helm.ts';

async function cluster(flags) {
  const demo = await clusterUser();
  await demo.create(flags);
  return { ...demo, returnsToZero: () => demo.eventually(demo.rented).toEqual([]) };
}

describe.runIf(canRunNodes)('a cluster', () => {
  test('rolls a Deployment out, and scales it 0, 6, 1, 0', async () => {
    const demo = await cluster();
    await demo.apply(service('web'));
    await demo.apply(
      deployment('web', { replicas: 0, script: 'echo $V > index.html; exec httpd -f -p 8080' }),
    );
    expect(await demo.rented()).toEqual([]);
    async function scale(replicas) {
      await demo.kubectl(`scale deploy web --replicas ${replicas}`);
      await demo.eventually(async () => (await demo.running()).length).toBe(replicas);
    }

    await scale(6);
    await demo.kubectl('set env deploy/web V=second');
    await demo.kubectl('rollout status deploy/web --timeout 3m');
    const answers = [
      'exec',
      'deploy/web',
      '--',
      'sh',
      '-c',
      'for i in $(seq 12); do timeout 5 wget -qO- web; done',
    ];
    await demo.eventually(async () => (await demo.start(answers)).stdout).toBe('second\n'.repeat(12));
    await scale(1);
    await scale(0);
    await demo.returnsToZero();
  });

  test('wakes from zero for a CronJob, whose first call finds a Service, and returns', async () => {
    const demo = await cluster();
    const { spec } = deployment('job', { script: 'nc -w 20 kube-dns.kube-system 53 -e true' }).spec.template;
    const job = { backoffLimit: 0, template: { spec: { ...spec, restartPolicy: 'Never' } } };
    await demo.apply({
      apiVersion: 'batch/v1',
      kind: 'CronJob',
      metadata: { name: 'tick' },
      spec: { schedule: '* * * * *', concurrencyPolicy: 'Forbid', jobTemplate: { spec: job } },
    });
    const jobs = async () => (await demo.tenant('jobs')).map(({ status }) => status);
    await demo.eventually(jobs).not.toEqual([]);
    await demo.kubectl(['patch', 'cronjob', 'tick', '-p', '{"spec": {"suspend": true}}']);
    await demo.eventually(async () => (await jobs())[0].conditions).toBeDefined();
    expect(await jobs()).toMatchObject([{ succeeded: 1 }]);
    await demo.returnsToZero();
    expect(await demo.sold()).toBe(1);
  });

  test("gives a StatefulSet's pods names that outlast them", async () => {
    const demo = await cluster('--idle-hold 30s');
    const { spec, ...set } = deployment('db', { replicas: 2, apart: true, script: SERVE_NAME });
    await demo.apply(service('db', { clusterIP: 'None' }));
    await demo.apply({
      ...set,
      kind: 'StatefulSet',
      spec: { ...spec, serviceName: 'db', podManagementPolicy: 'Parallel' },
    });
    const ask = async (from, name) =>
      (await demo.start(`exec ${from} -- timeout 5 wget -qO- ${name}:8080`)).stdout;
    await demo.eventually(() => ask('db-0', 'db-1.db')).toBe('db-1\n');
    await demo.eventually(() => ask('db-1', 'db-0.db.default.svc.cluster.local')).toBe('db-0\n');

    const address = () => demo.kubectl('get pod db-1 -o jsonpath={.status.podIP}');
    const before = await address();
    await demo.kubectl('delete pod db-1');
    await demo.eventually(() => ask('db-0', 'db-1.db')).toBe('db-1\n');
    expect(await address()).not.toBe(before);
  });

  test.skipIf(noHelm)("installs, tests and removes Helm's own starter chart", async () => {
    const demo = await cluster('--idle-hold 5s');
    const program = await findHelm();
    async function helm(args) {
      const { code, stdout, stderr } = await demo.exec([
        program,
        '--kubeconfig',
        'kubeconfig',
        ...args.split(' '),
      ]);
      expect(code, stderr).toBe(0);
      return stdout;
    }
    function edit(file, from, to) {
      const path = join(demo.cwd, 'shop/templates', file);
      writeFileSync(path, readFileSync(path, 'utf8').replace(from, to));
    }
    await helm('create shop');
    // There is no registry here, so busybox stands in for nginx.
    edit('deployment.yaml', /( +)ports:/, `$1command: [sh, -c, "hostname > index.html; exec httpd -f"]\n$&`);
    edit('tests/test-connection.yaml', 'image: busybox', 'image: busybox:1.36.1');

    await helm('install shop ./shop --set image.repository=busybox,image.tag=1.36.1,replicaCount=2 --wait');
    expect(await helm('test shop')).toMatch(/Phase:\s+Succeeded/);
    await helm('uninstall shop');
    await demo.returnsToZero();
  });
});
