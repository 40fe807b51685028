import { once } from 'node:events';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Lexicons } from '@atproto/lexicon';
import { expect, onTestFinished } from 'vitest';
import { WebSocket } from 'ws';
import { readFrame } from '../../src/atproto/firehose/frames.ts';
import { xrpcUrl } from '../../src/atproto/xrpc.ts';
import { METHODS } from '../../src/gateway/clusters/nsid.ts';
import { aGateway } from './gateway.ts';
import { hasInterop } from './interop.ts';
import { kubectlFor, sharedCache } from './kubernetes.ts';
import { peerLexicons } from './peer-lexicons.ts';
import { checkout, newUser } from './tender.ts';

export const SLOW = { timeout: 120_000, interval: 500 };

const folder = join(checkout, 'lexicons');
const ours = new Lexicons(
  readdirSync(folder, { recursive: true })
    .filter((name) => /\/(cluster|k8s|gateway)\/.*json$/.test(name))
    .map((name) => JSON.parse(readFileSync(join(folder, name), 'utf8'))),
);
const theirs = hasInterop ? peerLexicons() : undefined;

/** The cluster methods as `member`. Every reply and frame is held to our lexicons, and to the reference's where it has one. */
export function clusterClient(gateway, member) {
  const bearer = async (nsid) => ({ authorization: `Bearer ${await member.serviceAuth(nsid)}` });

  async function send(method, input = {}, headers = {}) {
    const nsid = METHODS[method];
    const { type, errors } = ours.getDefOrThrow(nsid);
    headers = { ...(await bearer(nsid)), ...headers };
    const reply = await (type === 'query'
      ? fetch(xrpcUrl(gateway.url, nsid, input), { headers })
      : gateway.post(`/xrpc/${nsid}`, input, headers));
    const body = await reply.json();
    if (!reply.ok) expect(errors, body.message).toContainEqual({ name: body.error });
    else
      for (const lexicons of [ours, theirs])
        if (lexicons?.get(nsid)) lexicons.assertValidXrpcOutput(nsid, body);
    return { status: reply.status, headers: reply.headers, body };
  }

  async function call(method, input) {
    const { status, body } = await send(method, input);
    expect(status, `${method}: ${body.message}`).toBe(200);
    return body;
  }

  return {
    send,
    call,
    /** Such as `404 ClusterNotFound`. */
    async refusal(...given) {
      const { status, body } = await send(...given);
      return `${status} ${body.error}`;
    },
    phases: async () => (await call('listClusters')).clusters.map(({ phase }) => phase),

    /** The list grows as frames come. */
    async subscribe(params) {
      const nsid = METHODS.subscribeClusters;
      const socket = new WebSocket(xrpcUrl(gateway.url, nsid, params), { headers: await bearer(nsid) });
      onTestFinished(() => socket.terminate());
      const frames = [];
      socket.on('message', (bytes) => {
        const { type, body } = readFrame(bytes);
        if (type !== 'error') ours.assertValidXrpcMessage(nsid, { $type: nsid + type, ...body });
        frames.push({ type, ...body });
      });
      await once(socket, 'open');
      return frames;
    },

    /** A new kubeconfig, with the real kubectl for it. `edit` may change its text. */
    async kubeconfig(input, edit = (text) => text) {
      const issued = await call('getKubeconfig', input);
      const file = join(gateway.operator.cwd, `${issued.id}.kubeconfig`);
      writeFileSync(file, edit(issued.kubeconfig));
      const start = await kubectlFor(file);
      async function kubectl(args, more) {
        const { code, stdout, stderr } = await start(args, more);
        expect(code, `kubectl ${args}: ${stderr}`).toBe(0);
        return stdout;
      }
      return { ...issued, start, kubectl };
    },
  };
}

/**
 * A gateway that sells VMs and preloads the test image, where alice has made the cluster `demo` through XRPC.
 * Its first pod boots a VM, which takes minutes under emulation: add to the test that has one.
 */
export async function aGatewayCluster() {
  const operator = newUser({ env: sharedCache });
  const image = await operator.exec(['sh', join(checkout, 'examples/busybox-image.sh'), 'busybox.tar']);
  expect(image.code, image.stderr).toBe(0);
  const gateway = await aGateway({ operator, flags: '' });
  await operator.change('gatewayapi gateway', { preload: [join(operator.cwd, 'busybox.tar')] });
  const alice = await gateway.member('alice');
  const client = clusterClient(gateway, alice);
  await client.call('createCluster', { name: 'demo', spec: { idleHoldSeconds: 5, joinTimeoutSeconds: 900 } });
  await expect.poll(client.phases, SLOW).toEqual(['Ready']);
  const apply = (manifest) => client.call('kubectlApplyServerSide', { cluster: 'demo', manifest });
  return { gateway, alice, ...client, apply };
}
