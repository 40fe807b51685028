import { join } from 'node:path';
import { parse } from 'yaml';
import { Pod } from '../src/clusters/kubernetes.ts';
import { ensureProgram, PROGRAMS } from '../src/host/install/ensure.ts';
import { packageFile } from '../src/host/package.ts';
import { KubernetesStore } from '../src/store/kubernetes-store.ts';
import type { Store } from '../src/store/store.ts';
import { barePlane } from './by-hand.ts';
import { withHome } from './home.ts';
import { type Figure, median, run } from './measure.ts';

const ROUNDS = 7;

export async function clusters(dir: string): Promise<Figure[]> {
  if (process.getuid?.() !== 0) {
    console.log('Clusters are left out: their nodes need root.');
    return [];
  }
  for (const name of PROGRAMS) await ensureProgram(name, { onProgress: console.error });
  const image = join(dir, 'busybox.tar');
  await run(['sh', packageFile('examples/busybox-image.sh'), image], { env: process.env });

  const samples = {
    create: [] as number[],
    barePlane: [] as number[],
    pod: [] as number[],
    bareJoin: [] as number[],
  };
  await withHome(dir, async ({ tender }) => {
    await tender('up');
    for (let round = 0; round < ROUNDS; round++) {
      samples.create.push((await tender(`cluster create bench --preload ${image}`)).ms);
      const store = storeOf((await tender('cluster kubeconfig bench')).stdout);
      samples.pod.push((await timePod(store, async () => {}).finally(() => store.close())).ms);
      await tender('cluster delete bench');

      const plane = await barePlane(dir);
      try {
        samples.barePlane.push(plane.ms);
        const { ms, result: endNode } = await timePod(plane.store, () => plane.join('bare', image));
        samples.bareJoin.push(ms);
        await endNode();
      } finally {
        await plane.stop();
      }
    }
  });

  const beside = (what: string, values: number[], floors: number[], of: string, ratio: number): Figure => {
    const floor = { value: median(floors), of };
    return { what, value: median(values), unit: 'ms', floor, target: ratio * floor.value };
  };
  return [
    beside('tender cluster create', samples.create, samples.barePlane, 'the bare control plane', 1.2),
    beside('a pod, from Pending to Running', samples.pod, samples.bareJoin, 'a bare join', 1.25),
  ];
}

/** From the creation of a pod in a cluster with no nodes, through `provide`, until it is Running. */
async function timePod<T>(store: Store, provide: () => Promise<T>): Promise<{ ms: number; result: T }> {
  const key = { namespace: 'default', name: 'bench' };
  const container = {
    name: 'bench',
    image: 'docker.io/library/busybox:1.36.1',
    imagePullPolicy: 'Never',
    command: ['sleep', '3600'],
  };
  const { metadata } = await store.create(
    Pod,
    { metadata: key, spec: { containers: [container] } },
    { manager: 'bench' },
  );
  const began = performance.now();
  const result = await provide();
  for await (const { object } of store.watch(
    Pod,
    key,
    metadata.resourceVersion,
    AbortSignal.timeout(120_000),
  )) {
    if (object.status?.phase === 'Running') return { ms: performance.now() - began, result };
  }
  throw new Error('the pod did not run within two minutes');
}

function storeOf(kubeconfig: string): KubernetesStore {
  type Config = {
    clusters: [{ cluster: Record<string, string> }];
    users: [{ user: Record<string, string> }];
  };
  const {
    clusters: [{ cluster }],
    users: [{ user }],
  } = parse(kubeconfig) as Config;
  const pem = (data = '') => Buffer.from(data, 'base64').toString();
  const [cert, key] = [pem(user['client-certificate-data']), pem(user['client-key-data'])];
  return new KubernetesStore({
    url: cluster.server ?? '',
    ca: pem(cluster['certificate-authority-data']),
    cert,
    key,
  });
}
