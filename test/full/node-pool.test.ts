import { expect, test } from 'vitest';
import { canRunNodes, clusterUser, deployment } from '../support/cluster.ts';

const ROLE = 'node-role.kubernetes.io/worker';
const TAINT = { key: 'team', value: 'shop', effect: 'NoSchedule' };

test.runIf(canRunNodes)(
  'a cluster keeps its minimum, marks its nodes from the start, and consolidates them',
  async () => {
    const demo = await clusterUser();
    const refusal = await demo.tender('cluster create demo --min-nodes 3 --max-cpus 2');
    expect(refusal.stderr).toContain('--min-nodes: 3 of the smallest nodes are more than --max-cpus (2)');
    await demo.create(
      `--node-size 1/1G --node-label ${ROLE}= --node-taint team=shop:NoSchedule --idle-hold 1s --consolidate-after 1s`,
    );
    const cluster = {
      apiVersion: 'socialweb.computer/v1alpha1',
      kind: 'Cluster',
      metadata: { name: 'demo' },
    };
    const set = (spec) => demo.ok('apply -f -', { input: JSON.stringify({ ...cluster, spec }) });
    const nodes = () => demo.tenant('nodes');
    const ready = async () =>
      (await nodes()).filter(({ status }) =>
        status.conditions?.some((each) => each.type === 'Ready' && each.status === 'True'),
      );

    // This pod would take any node that was ever without its taint.
    await demo.apply(deployment('stranger'));
    await demo
      .eventually(() => demo.ok('why cluster/demo'))
      .toContain('does not tolerate team=shop:NoSchedule');
    const { resourceVersion } = JSON.parse(await demo.kubectl('get --raw /api/v1/nodes')).metadata;
    await set({ minNodes: 2 });
    await demo.eventually(ready).toHaveLength(2);
    const history = await demo.kubectl(
      `get --raw /api/v1/nodes?watch=1&timeoutSeconds=1&resourceVersion=${resourceVersion}`,
    );
    const versions = history
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    expect(versions.filter(({ type }) => type === 'ADDED')).toHaveLength(2);
    for (const { object } of versions) {
      expect(object.spec.taints).toContainEqual(TAINT);
      expect(object.metadata.labels).toHaveProperty([ROLE]);
    }

    const web = deployment('web', { replicas: 2, requests: { cpu: '200m' } });
    const { spec } = web.spec.template;
    Object.assign(spec, { tolerations: [TAINT], nodeSelector: { [ROLE]: '', 'kubernetes.io/os': 'linux' } });
    await demo.apply(web);
    await demo.eventually(async () => new Set(await demo.running()).size).toBe(2);

    await set({ minNodes: 1 });
    await demo.eventually(nodes).toHaveLength(1);
    const [{ metadata }] = await nodes();
    await demo.eventually(demo.running).toEqual([metadata.name, metadata.name]);
    expect(await demo.sold()).toBe(2);

    await set({ minNodes: 1, nodeTaints: [] });
    await demo.eventually(demo.running).toHaveLength(3);
    await demo.kubectl('delete deploy web stranger');
    await set({ minNodes: 0 });
    await demo.eventually(demo.rented).toEqual([]);
  },
);
