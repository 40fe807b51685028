import { NOTHING, plus } from './amounts.ts';
import { compare, type Pending } from './survey.ts';

/**
 * The order of packing. Large pods come first, which packs tighter. Those that lean to CPU take turns with those
 * that lean to memory, so that a node runs out of both together. Pods that follow other pods come last.
 */
export function inPackingOrder(pods: Pending[]): Pending[] {
  const total = pods.reduce((sum, { requests }) => plus(sum, requests), NOTHING);
  const weighed = pods
    .map((pod) => {
      const [cpu, mem] = [pod.requests.cpu / (total.cpu || 1), pod.requests.mem / (total.mem || 1)];
      return { pod, weight: cpu + mem, lean: cpu - mem };
    })
    .toSorted(
      (a, b) =>
        a.weight - b.weight ||
        a.pod.requests.disk - b.pod.requests.disk ||
        compare(b.pod.pod.metadata.uid, a.pod.pod.metadata.uid),
    );
  const [toCpu, toMemory] = [weighed.filter(({ lean }) => lean >= 0), weighed.filter(({ lean }) => lean < 0)];

  const queue: Pending[] = [];
  let balance = 0;
  for (;;) {
    const next = (balance > 0 ? toMemory : toCpu).pop() ?? toCpu.pop() ?? toMemory.pop();
    if (!next) return queue.toSorted((a, b) => a.joins.length - b.joins.length);
    balance += next.lean;
    queue.push(next.pod);
  }
}
