import type { Pod } from '../src/clusters/kubernetes.ts';
import { decide } from '../src/clusters/scaler/decide.ts';
import { GiB } from '../src/kinds/quantity.ts';
import { type Figure, medians } from './measure.ts';

function decisionFor(count: number): () => Promise<number> {
  const pods = Array.from({ length: count }, (_, index): Pod => {
    const name = `pod-${index}`;
    const requests = { cpu: `${50 + (index % 10) * 50}m`, memory: `${64 + (index % 7) * 64}Mi` };
    const metadata = {
      namespace: 'default',
      name,
      uid: name,
      resourceVersion: '1',
      generation: 1,
      creationTimestamp: '2026-01-01T00:00:00Z',
    };
    return {
      apiVersion: 'v1',
      kind: 'Pod',
      metadata,
      spec: { containers: [{ name, resources: { requests } }] },
    };
  });
  const offers = [{ did: 'did:plc:bench', cpus: 16, mem: 64 * GiB, disk: 100 * GiB }];
  return async () => {
    const began = performance.now();
    decide({ now: Date.now(), pods, daemonSets: [], nodes: [], offers, maxNodes: 250, idleHoldMs: 0 });
    return performance.now() - began;
  };
}

export async function scaler(): Promise<Figure[]> {
  const { few, many } = await medians(9, { few: decisionFor(500), many: decisionFor(5000) });
  return [
    {
      what: 'the decision for 5,000 pending pods',
      value: many,
      unit: 'ms',
      floor: { value: few, of: 'that for 500' },
      target: 1000,
    },
  ];
}
