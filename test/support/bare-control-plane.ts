import { execFileSync, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { openSync, readFileSync, writeFileSync } from 'node:fs';
import { request } from 'node:https';
import { connect, createServer } from 'node:net';
import { text } from 'node:stream/consumers';
import { vi } from 'vitest';
import { installNodeServices } from '../../src/clusters/plane/node-services.ts';
import { ensureProgram } from '../../src/host/install/ensure.ts';
import { APISERVER, SERVICE_CIDR } from '../../src/kinds/node-network.ts';
import { KubernetesStore } from '../../src/store/kubernetes-store.ts';

const REQUESTS = '/apis/certificates.k8s.io/v1/certificatesigningrequests';

/** Kubernetes with no controller of Tender's: one key signs everything, and every request for a certificate is approved. */
export async function startBareControlPlane(cwd) {
  const [token, port] = [randomBytes(16).toString('hex'), await freePort()];
  const names = `subjectAltName=IP:127.0.0.1,IP:${APISERVER.address}`;
  const selfSigned = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext ${names}`;
  execFileSync('openssl', `${selfSigned} -keyout key -out ca`.split(' '), { cwd, stdio: 'ignore' });
  const ca = readFileSync(`${cwd}/ca`, 'utf8');
  writeFileSync(`${cwd}/tokens`, `${token},admin,admin,system:masters\n`);
  writeFileSync(
    `${cwd}/kubeconfig`,
    JSON.stringify({
      clusters: [
        { name: 'a', cluster: { server: `https://127.0.0.1:${port}`, 'certificate-authority': 'ca' } },
      ],
      users: [{ name: 'a', user: { token } }],
      contexts: [{ name: 'a', context: { cluster: 'a', user: 'a' } }],
      'current-context': 'a',
    }),
  );

  const children = [];
  async function start(name, flags) {
    const log = openSync(`${cwd}/${name}.log`, 'a');
    const child = spawn(await ensureProgram(name), flags.split(/\s+/), { cwd, stdio: ['ignore', log, log] });
    children.push({ name, child, exited: once(child, 'exit') });
  }

  async function call(method, path, body?) {
    const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
    const sent = request({ host: '127.0.0.1', port, ca, method, path, headers }).end(JSON.stringify(body));
    const [response] = await once(sent, 'response');
    const reply = await text(response);
    if (response.statusCode >= 300) throw new Error(reply);
    return reply.startsWith('{') ? JSON.parse(reply) : reply;
  }

  async function approve() {
    for (const csr of (await call('GET', REQUESTS)).items.filter(({ status }) => !status.conditions)) {
      const status = { conditions: [{ type: 'Approved', status: 'True' }] };
      await call('PUT', `${REQUESTS}/${csr.metadata.name}/approval`, { ...csr, status });
    }
  }

  const approving = setInterval(() => approve().catch(() => {}), 50);
  async function stop() {
    clearInterval(approving);
    for (const { child } of children) child.kill('SIGKILL');
    await Promise.all(children.map(({ exited }) => exited));
  }

  async function failure({ name, exited }) {
    await exited;
    throw new Error(`${name} ended: ${readFileSync(`${cwd}/${name}.log`, 'utf8').slice(-1000)}`);
  }
  const until = (path) =>
    Promise.race([
      vi.waitFor(() => call('GET', path), { timeout: 120_000, interval: 100 }),
      ...children.map(failure),
    ]);
  try {
    const [etcd, peers] = [`http://127.0.0.1:${await freePort()}`, `http://127.0.0.1:${await freePort()}`];
    await start(
      'etcd',
      `--listen-client-urls=${etcd} --advertise-client-urls=${etcd} --listen-peer-urls=${peers}
       --experimental-watch-progress-notify-interval=200ms`,
    );
    await start(
      'kube-apiserver',
      `--etcd-servers=${etcd} --bind-address=127.0.0.1 --secure-port=${port} --advertise-address=${APISERVER.address}
       --endpoint-reconciler-type=none --service-cluster-ip-range=${SERVICE_CIDR} --tls-cert-file=ca
       --tls-private-key-file=key --client-ca-file=ca --token-auth-file=tokens --authorization-mode=Node,RBAC
       --service-account-issuer=test --service-account-key-file=ca --service-account-signing-key-file=key`,
    );
    await until('/readyz');
    await start(
      'kube-controller-manager',
      `--kubeconfig=kubeconfig --leader-elect=false --secure-port=0 --root-ca-file=ca --cluster-signing-cert-file=ca
       --cluster-signing-key-file=key --controllers=csrsigning,serviceaccount,root-ca-cert-publisher`,
    );
    await until('/api/v1/namespaces/default/serviceaccounts/default');
    const credential = async () => ({ headers: { authorization: `Bearer ${token}` } });
    const store = new KubernetesStore({ url: `https://127.0.0.1:${port}`, ca, credential });
    await installNodeServices(store).finally(() => store.close());
  } catch (error) {
    await stop();
    throw error;
  }

  async function dial() {
    const socket = connect({ host: '127.0.0.1', port, noDelay: true });
    await once(socket, 'connect');
    return socket;
  }
  return { ca, token, call, dial, stop };
}

async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}
