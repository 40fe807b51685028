import { generateKeyPairSync } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { backoff, delay, SECOND, systemClock } from '../../../host/clock.ts';
import { messageOf } from '../../../host/errors.ts';
import { APISERVER } from '../../../kinds/node-network.ts';
import { readJson } from '../../mux/json.ts';
import { APISERVER_TARGET, type NodeIdentity } from '../../node-protocol.ts';
import type { Link } from './link.ts';
import { signingRequest } from './signing-request.ts';

const REQUESTS = '/apis/certificates.k8s.io/v1/certificatesigningrequests';
const MAX_REPLY_BYTES = 1024 * 1024;

interface SigningRequest {
  metadata: { name: string; resourceVersion: string };
  status?: { certificate?: string; conditions?: { type: string; message?: string }[] };
}

/**
 * Trades the bootstrap token for the node's client certificate, and resolves to that and its key, in PEM.
 * A kubelet that rotates its certificate could do this itself, but it does not wait for the answer: its first calls
 * are refused, and it then backs off for a second or more.
 */
export async function obtainCertificate(link: Link, identity: NodeIdentity): Promise<string> {
  for (let failures = 0; ; failures++) {
    await link.up();
    try {
      return await requestCertificate(link, identity);
    } catch (error) {
      console.error(`cannot get a certificate: ${messageOf(error)}`);
      await delay(systemClock, backoff(failures, 50, 10 * SECOND));
    }
  }
}

async function requestCertificate(link: Link, identity: NodeIdentity): Promise<string> {
  const keys = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const created = await call(link, identity, REQUESTS, {
    metadata: { generateName: 'csr-' },
    spec: {
      request: btoa(signingRequest(identity.name, keys)),
      signerName: 'kubernetes.io/kube-apiserver-client-kubelet',
      usages: ['digital signature', 'client auth'],
    },
  });
  const { name, resourceVersion } = ((await readJson(created, MAX_REPLY_BYTES)) as SigningRequest).metadata;
  const query = new URLSearchParams({ watch: '1', fieldSelector: `metadata.name=${name}`, resourceVersion });
  const changes = await call(link, identity, `${REQUESTS}?${query}`);
  try {
    for await (const line of process.getBuiltinModule('node:readline').createInterface(changes)) {
      const { certificate, conditions } =
        (JSON.parse(line) as { object: SigningRequest }).object.status ?? {};
      if (certificate) return atob(certificate) + keys.privateKey.export({ type: 'sec1', format: 'pem' });
      const refusal = conditions?.find(({ type }) => type !== 'Approved');
      if (refusal) throw new Error(`${name}: ${refusal.type}: ${refusal.message}`);
    }
    throw new Error(`${name} got no answer`);
  } finally {
    changes.destroy();
  }
}

async function call(link: Link, { ca, token }: NodeIdentity, path: string, body?: object) {
  // Imports would be hoisted to the top of the bundle, and loaded by every guest.
  const [http, tls] = [process.getBuiltinModule('node:http'), process.getBuiltinModule('node:tls')];
  const socket = await link.open(APISERVER_TARGET);
  const options = {
    path,
    method: body ? 'POST' : 'GET',
    headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json' },
    createConnection: () => tls.connect({ socket, ca, host: APISERVER.address }),
  };
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    http.request(options, resolve).on('error', reject).end(JSON.stringify(body));
  });
  if (response.statusCode === 200 || response.statusCode === 201) return response;
  response.destroy();
  throw new Error(`the API server answered ${response.statusCode}`);
}
