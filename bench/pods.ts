import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ensureProgram } from '../src/host/install/ensure.ts';
import { packageFile } from '../src/host/package.ts';
import { withHome } from './home.ts';
import { ENV, type Figure, medians, run } from './measure.ts';

const MIB = 128;
const ROUNDS = 5;
const PORT = 9000;

/** It sends zeros to whoever connects. Those with a network of their own keep apart. */
function pod(name: string, hostNetwork: boolean) {
  const send = `dd if=/dev/zero bs=64k count=${MIB * 16} status=none`;
  const container = {
    name,
    image: 'docker.io/library/busybox:1.36.1',
    imagePullPolicy: 'Never',
    command: `nc -ll -p ${PORT} -e ${send}`.split(' '),
  };
  const labels = { bench: hostNetwork ? 'anywhere' : 'apart' };
  const apart = { labelSelector: { matchLabels: { bench: 'apart' } }, topologyKey: 'kubernetes.io/hostname' };
  const affinity = hostNetwork
    ? undefined
    : { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [apart] } };
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name, labels },
    spec: { hostNetwork, affinity, containers: [container] },
  };
}

export async function pods(dir: string): Promise<Figure[]> {
  if (process.getuid?.() !== 0) {
    console.log('Pods are left out: their nodes need root.');
    return [];
  }
  const [image, kubeconfig, manifest] = ['pods.tar', 'kubeconfig', 'pods.json'].map((name) =>
    join(dir, name),
  ) as [string, string, string];
  await run(['sh', packageFile('examples/busybox-image.sh'), image], { env: process.env });
  const program = await ensureProgram('kubectl');
  const kubectl = (...args: string[]) =>
    run([program, '--kubeconfig', kubeconfig, '--cache-dir', dir, ...args]);

  return withHome(dir, async ({ home, tender }) => {
    await tender(`cluster create bench --preload ${image}`);
    writeFileSync(kubeconfig, (await tender('cluster kubeconfig bench')).stdout);
    const items = [pod('server', false), pod('client', false), pod('beside', true)];
    writeFileSync(manifest, JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
    await kubectl('apply', '-f', manifest);
    await kubectl('wait', '--for=condition=Ready', '--timeout=3m', 'pod', '--all');
    const field = async (name: string, path: string) =>
      (await kubectl('get', 'pod', name, `-ojsonpath={${path}}`)).stdout;
    const [address, node] = [await field('server', '.status.podIP'), await field('beside', '.spec.nodeName')];
    type Claim = { status: { infra: { computeContract: string } } };
    const claim = JSON.parse((await tender(`get nodeclaim ${node} -o json`)).stdout) as Claim;

    /** MiB a second, less the time that `shell` takes to start. */
    async function rate(shell: (script: string) => ReturnType<typeof run>, fetch: string, idle: string) {
      const count = `dd bs=64k iflag=fullblock of=/dev/null 2>&1`;
      const [{ ms, stdout }, start] = [await shell(`${fetch} | ${count}`), await shell(idle)];
      if (!stdout.startsWith(`${MIB * 16}+0 records in`)) throw new Error(`not all arrived: ${stdout}`);
      return (MIB * 1000) / (ms - start.ms);
    }
    const inClient = (script: string) => kubectl('exec', 'client', '--', 'sh', '-c', script);
    const onHost = (script: string) => run(['sh', '-c', script], { env: { ...ENV, TENDER_HOME: home } });
    const command = `"${process.execPath}" "${packageFile('dist/tender.cjs')}"`;
    const contract = claim.status.infra.computeContract;
    const rates = await medians(ROUNDS, {
      pods: () => rate(inClient, `nc ${address} ${PORT}`, 'true'),
      tunnel: () =>
        rate(onHost, `${command} proxy ${contract} ${PORT}`, `${command} get contract ${contract}`),
    });
    const floor = { value: rates.tunnel, of: 'one tunnel, by tender proxy' };
    return [{ what: 'pod to pod, across two tunnels', value: rates.pods, unit: 'MiB/s', floor }];
  });
}
