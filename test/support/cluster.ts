import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { Api } from '../../src/client/api.ts';
import { objectsOf } from '../../src/client/objects.ts';
import { canTest } from './guests.ts';
import { kubectlFor, sharedCache } from './kubernetes.ts';
import { checkout, newUser, start as startProgram } from './tender.ts';

export const canRunNodes = canTest(process.getuid() === 0 ? [] : ['root, for node guests']);

const SLOW = { timeout: 120_000, interval: 400 };

export function deployment(
  name,
  {
    replicas = 1,
    requests = { cpu: '10m', memory: '16Mi' },
    apart = false,
    script = 'echo ready; sleep 3600',
  } = {},
) {
  const labels = { app: name };
  const alone = { labelSelector: { matchLabels: labels }, topologyKey: 'kubernetes.io/hostname' };
  const spec = {
    terminationGracePeriodSeconds: 0,
    affinity: apart
      ? { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [alone] } }
      : undefined,
    containers: [
      {
        name,
        image: 'docker.io/library/busybox:1.36.1',
        imagePullPolicy: 'Never',
        command: ['sh', '-c', script],
        resources: { requests },
      },
    ],
  };
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name },
    spec: { replicas, selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
  };
}

export function service(name, { port = 80, targetPort = 8080, ...spec } = {}) {
  const ports = [{ port, targetPort }];
  return {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name },
    spec: { selector: { app: name }, ports, ...spec },
  };
}

/** For a pod that answers HTTP on port 8080 with its own name. */
export const SERVE_NAME = 'hostname > index.html; exec httpd -f -p 8080';

/**
 * A user who has the test image, and can make the cluster `demo` and drive it with the real kubectl.
 * On a `host` from hosts.ts, the caller brings the user into a market.
 */
export async function clusterUser({ bidders = 1, host } = {}) {
  const user = (host?.newUser ?? newUser)({ env: sharedCache });
  const image = await startProgram(['sh', join(checkout, 'examples/busybox-image.sh'), 'busybox.tar'], {
    cwd: user.cwd,
  });
  expect(image.code, image.stderr).toBe(0);
  if (!host) await user.ok(`up --bidders ${bidders}`);
  const api = new Api({ home: user.home });

  const start = await kubectlFor(join(user.cwd, 'kubeconfig'), host?.enter);
  async function kubectl(args, more) {
    const { code, stdout, stderr } = await start(args, more);
    expect(code, `kubectl ${args}: ${stderr}`).toBe(0);
    return stdout;
  }
  const tenant = async (what) => JSON.parse(await kubectl(`get ${what} -o json`)).items;
  const ours = async (plural) => (await objectsOf(api, plural).list()).items;
  const names = (objects) => objects.map(({ metadata }) => metadata.name);
  const live = async () => (await ours('computecontracts')).filter(({ status }) => !status.finishedAt);

  return {
    ...user,
    api,
    start,
    kubectl,
    tenant,
    ours,
    eventually: (read) => expect.poll(read, SLOW),
    async create(flags = '--idle-hold 1s') {
      await user.ok(`cluster create demo --preload busybox.tar ${flags}`);
      writeFileSync(join(user.cwd, 'kubeconfig'), await user.ok('cluster kubeconfig demo'));
    },
    apply: (object) => kubectl('apply -f -', { input: JSON.stringify(object) }),
    /** The node of each pod that is Running. */
    running: async () =>
      (await tenant('pods')).flatMap(({ spec, status }) => (status.phase === 'Running' ? spec.nodeName : [])),
    /** How many machines have ever been sold. */
    sold: async () => (await ours('bids')).filter(({ status }) => status.receipt).length,

    /** Everything on Tender's side that a node needs. */
    async rented() {
      const lists = await Promise.all([
        ours('nodes'),
        ours('nodeclaims'),
        ours('infras'),
        live(),
        ours('computevms'),
      ]);
      return [...names(lists.flat()), ...user.remains()];
    },

    /** Resolves at the first sight of a claim that `matches`. It watches from the moment that it is called. */
    async whenClaim(matches) {
      const claims = objectsOf(api, 'nodeclaims');
      const { metadata } = await claims.list();
      const seen = (async () => {
        for await (const { object } of claims.watch({}, metadata.resourceVersion))
          if (matches(object)) return object;
      })();
      return { seen };
    },

    async killGuest(node) {
      const machine = (await ours('namespacevms')).find(({ spec }) => spec.hostname === node);
      const { pid } = JSON.parse(
        readFileSync(join(user.home, 'machines', machine.metadata.uid, 'process.json'), 'utf8'),
      );
      process.kill(pid, 'SIGKILL');
    },
  };
}
