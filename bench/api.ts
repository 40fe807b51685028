// The embedded API beside kube-apiserver with etcd. Both speak TLS, and answer a create once it is on disk.
import { Agent } from 'node:https';
import { parse } from 'yaml';
import { API_VERSION } from '../src/kinds/names.ts';
import { bareApi } from './bare-api.ts';
import { withHome } from './home.ts';
import { call, type Endpoint, rateOf } from './load.ts';
import { type Figure, medians } from './measure.ts';
import { cpuMs, residentMiB } from './usage.ts';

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

export async function api(dir: string): Promise<Figure[]> {
  const start = await medians(3, {
    ours: () => withHome(dir, async ({ tender }) => (await tender('kubeconfig')).ms),
    async theirs() {
      const { ms, stop } = await bareApi(dir);
      return stop().then(() => ms);
    },
  });

  const kube = await bareApi(dir);
  return withHome(dir, async ({ tender, daemonPid }) => {
    const endpoint = endpointIn((await tender('kubeconfig')).stdout);
    const pid = await daemonPid();
    const memory = () => ({ ours: residentMiB(pid), theirs: residentMiB(...kube.pids) });
    const before = memory();
    const spent = { ours: -cpuMs(pid), theirs: -cpuMs(...kube.pids) };
    const rate = await medians(ROUNDS, { theirs: creator(kube.endpoint), ours: creator(endpoint) });
    const after = memory();
    const cpu = {
      ours: (spent.ours + cpuMs(pid)) / (ROUNDS * CREATES),
      theirs: (spent.theirs + cpuMs(...kube.pids)) / (ROUNDS * CREATES),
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
      { what: 'CPU time for each create', unit: 'ms', ...beside(cpu) },
      { what: 'start-up, from nothing until it serves', unit: 'ms', ...beside(start) },
      { what: 'memory, once started', unit: 'MiB', ...beside(before) },
      { what: `memory, after ${ROUNDS * CREATES} creates`, unit: 'MiB', ...beside(after) },
    ];
  }).finally(kube.stop);
}
