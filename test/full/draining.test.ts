// What only a real cluster can show of a drain: the Eviction API, budgets, hooks and signals.
import { describe, expect, test } from 'vitest';
import { Pod } from '../../src/clusters/kubernetes.ts';
import { API_VERSION, apiPath } from '../../src/kinds/names.ts';
import { KubernetesStore } from '../../src/store/kubernetes-store.ts';
import { canRunNodes, clusterUser, deployment } from '../support/cluster.ts';

/** Exits with 0 only if it is asked to end, and after its hook has run to the end. */
function polite(name, hookSeconds, more = {}) {
  const made = deployment(name, { script: "trap 'test -e /hooked; exit $?' TERM; sleep 3600 & wait" });
  const { spec } = made.spec.template;
  Object.assign(spec, { terminationGracePeriodSeconds: 60, ...more });
  const command = ['sh', '-c', `sleep ${hookSeconds}; touch /hooked`];
  spec.containers[0].lifecycle = { preStop: { exec: { command } } };
  return made;
}

function daemonSet(name, more) {
  const { replicas: _, ...spec } = polite(name, 0, more).spec;
  return { apiVersion: 'apps/v1', kind: 'DaemonSet', metadata: { name }, spec };
}

const budget = (name, app) => ({
  apiVersion: 'policy/v1',
  kind: 'PodDisruptionBudget',
  metadata: { name },
  spec: { minAvailable: 1, selector: { matchLabels: { app } } },
});

/** Starts to note how the pods that exist now end. The result tells that for one node, in order. */
async function watchEndings(demo) {
  const { clusters, users } = JSON.parse(await demo.kubectl('config view --raw -o json'));
  const pem = (data) => Buffer.from(data, 'base64').toString();
  const store = new KubernetesStore({
    url: clusters[0].cluster.server,
    ca: pem(clusters[0].cluster['certificate-authority-data']),
    cert: pem(users[0].user['client-certificate-data']),
    key: pem(users[0].user['client-key-data']),
  });
  const { items, resourceVersion } = await store.list(Pod);
  const stop = new AbortController();
  const story = new Set();
  const watching = (async () => {
    for await (const { object } of store.watch(Pod, {}, resourceVersion, stop.signal)) {
      const { metadata, status } = object;
      if (!metadata.deletionTimestamp || !items.some((pod) => pod.metadata.uid === metadata.uid)) continue;
      const isEvicted = status.conditions.some(({ reason }) => reason === 'EvictionByEvictionAPI');
      const exit = status.containerStatuses[0].state.terminated?.exitCode;
      story.add(
        `${metadata.labels.app} ${exit === undefined ? (isEvicted ? 'evicted' : 'deleted') : `exited ${exit}`}`,
      );
    }
  })();
  return async () => {
    stop.abort();
    await watching;
    store.close();
    return [...story];
  };
}

describe.runIf(canRunNodes)('a drain', () => {
  test('honours budgets and hooks, says what holds it, and ends DaemonSets last, also on an idle node', async () => {
    const demo = await clusterUser();
    await demo.create();
    const critical = { priorityClassName: 'system-node-critical', tolerations: [{ operator: 'Exists' }] };
    const items = [
      daemonSet('logs'),
      daemonSet('network', critical),
      polite('web', 4),
      budget('web-floor', 'web'),
      budget('logs-floor', 'logs'),
    ];
    await demo.apply({ apiVersion: 'v1', kind: 'List', items });
    await demo.eventually(demo.running).toEqual(Array(3).fill('demo-node1'));
    const daemonsEnd = ['logs deleted', 'logs exited 0', 'network deleted', 'network exited 0'];

    let endings = await watchEndings(demo);
    await demo.api.json(`${apiPath(API_VERSION)}/namespaces/default/nodes/demo-node1`, { method: 'DELETE' });
    const held =
      /pod default\/web-\S+ is held by the PodDisruptionBudget web-floor \(healthy pods: 1, needed: 1\)/;
    await demo.eventually(() => demo.ok('get nodes')).toMatch(held);
    const why = await demo.ok('why cluster/demo');
    expect(why).toMatch(held);
    expect(why).toMatch(/node\/demo-node1 is Draining \(Deleted\).*\n.*tender delete nodeclaim demo-node1/);

    await demo.killDaemon();
    await demo.ok('up');
    await demo.apply(budget('web-too', 'web'));
    await demo
      .eventually(() => demo.ok('get nodes'))
      .toContain('more than one PodDisruptionBudget (web-floor, web-too)');
    await demo.kubectl('delete pdb web-floor web-too');
    await demo.eventually(demo.running).toEqual(Array(3).fill('demo-node2'));
    expect(await endings()).toEqual(['web evicted', 'web exited 0', ...daemonsEnd]);

    endings = await watchEndings(demo);
    await demo.kubectl('delete deploy web');
    await demo.eventually(demo.rented).toEqual([]);
    expect(await endings()).toEqual(['web deleted', 'web exited 0', ...daemonsEnd]);
    expect(await demo.sold()).toBe(2);
  });
});
