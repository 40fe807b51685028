// The embedded API beside kube-apiserver with etcd. Both speak TLS, and answer a create once it is on disk.
import { readFileSync } from 'node:fs';
import { Agent } from 'node:https';
import { parse } from 'yaml';
import { API_VERSION } from '../src/kinds/names.ts';
import { bareApi } from './bare-api.ts';
import { withHome } from './home.ts';
import { call, type Endpoint, rateOf } from './load.ts';
import { type Figure, medians } from './measure.ts';

const [ROUNDS, CREATES, IN_FLIGHT] = [7, 3000, 16];
const BIDS = `/apis/${API_VERSION}/namespaces/default/bids`;
const THEIRS = 'kube-apiserver with etcd';

/** With no bidder's label, no controller acts on it. */
function bid(number: number) {
  const did = 'did:plc:ewvi7nxzyoun6zhxrhs64oiz';
  const cid = 'bafyreie5737gdxlw5i64vzichcalba3z2v5n6icifvx5xytvske7mr3hpm';
  return {
    apiVersion: API_VERSION,
    kind: 'Bid',
    metadata: { name: `bid-${number}`, labels: { app: 'bench' } },
    spec: {
      rfp: { uri: `at://${did}/computer.socialweb.market.rfp/${number}`, cid },
      requesterDid: did,
      askedAt: '2026-01-01T00:00:00Z',
    },
  };
}

function creator(endpoint: Endpoint): () => Promise<number> {
  let made = 0;
  return () => rateOf(CREATES, IN_FLIGHT, () => call(endpoint, BIDS, bid(made++)));
}

function endpointIn(kubeconfig: string): Endpoint {
  const { clusters, users } = parse(kubeconfig) as {
    clusters: [{ cluster: { server: string; 'certificate-authority-data': string } }];
    users: [{ user: { token: string } }];
  };
  const { server: url, 'certificate-authority-data': ca } = clusters[0].cluster;
  const agent = new Agent({ ca: Buffer.from(ca, 'base64'), keepAlive: true });
  return { url, agent, headers: { authorization: `Bearer ${users[0].user.token}` } };
}

function residentMiB(...pids: number[]): number {
  const kib = (pid: number) =>
    Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]);
  return pids.reduce((sum, pid) => sum + kib(pid), 0) / 1024;
}

/** User and system time, which the kernel counts in hundredths of a second. */
function cpuMicroseconds(...pids: number[]): number {
  const ticks = pids.flatMap((pid) =>
    readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1]?.split(' ').slice(11, 13),
  );
  return ticks.reduce((sum, count) => sum + Number(count), 0) * 10_000;
}

export async function api(dir: string): Promise<Figure[]> {
  const start = await medians(3, {
    ours: () => withHome(dir, async ({ tender }) => (await tender('kubeconfig')).ms),
    async theirs() {
      const { ms, stop } = await bareApi(dir);
      return stop().then(() => ms);
    },
  });

  const kube = await bareApi(dir);
  return withHome(dir, async ({ tender }) => {
    const endpoint = endpointIn((await tender('kubeconfig')).stdout);
    const { pid } = JSON.parse((await tender('status -o json')).stdout) as { pid: number };
    const memory = () => ({ ours: residentMiB(pid), theirs: residentMiB(...kube.pids) });
    const before = memory();
    const spent = { ours: -cpuMicroseconds(pid), theirs: -cpuMicroseconds(...kube.pids) };
    const rate = await medians(ROUNDS, { theirs: creator(kube.endpoint), ours: creator(endpoint) });
    const after = memory();
    const cpu = {
      ours: (spent.ours + cpuMicroseconds(pid)) / (ROUNDS * CREATES),
      theirs: (spent.theirs + cpuMicroseconds(...kube.pids)) / (ROUNDS * CREATES),
    };

    process.kill(pid, 'SIGKILL');
    endpoint.agent.destroy();
    await tender('up');
    const { items } = JSON.parse(String(await call(endpoint, BIDS))) as { items: unknown[] };
    if (items.length !== ROUNDS * CREATES)
      throw new Error(`only ${items.length} creates outlived the daemon`);

    const beside = ({ ours, theirs }: typeof rate) => ({ value: ours, floor: { value: theirs, of: THEIRS } });
    return [
      {
        what: `durable creates, ${IN_FLIGHT} in flight`,
        unit: '/s',
        ...beside(rate),
        target: 3 * rate.theirs,
        moreIsBetter: true,
      },
      { what: 'CPU time for each create', unit: 'µs', ...beside(cpu) },
      { what: 'start-up, from nothing until it serves', unit: 'ms', ...beside(start) },
      { what: 'memory, once started', unit: 'MiB', ...beside(before) },
      { what: `memory, after ${ROUNDS * CREATES} creates`, unit: 'MiB', ...beside(after) },
    ];
  }).finally(kube.stop);
}
