import type { Container, PodSpec, Quantities, Resources } from '../kubernetes.ts';

/** Millicores, bytes, bytes and a count. */
export interface Amounts {
  cpu: number;
  mem: number;
  disk: number;
  pods: number;
}

export const NOTHING: Amounts = { cpu: 0, mem: 0, disk: 0, pods: 0 };

const STANDARD = new Set(['cpu', 'memory', 'ephemeral-storage']);
const QUANTITY = /^([+-]?(?:\d+(?:\.\d*)?|\.\d+))(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?\d{1,10}))?$/;

/** A Kubernetes quantity times 10^`shift`, rounded up as the scheduler does. */
export function parseQuantity(quantity: string | undefined, shift = 0): number | undefined {
  const match = QUANTITY.exec(quantity ?? '');
  if (!match) return undefined;
  const [, digits, binary, decimal, exponent = 0] = match;
  const power = decimal ? 3 * ('num kMGTPE'.indexOf(decimal) - 3) : Number(exponent);
  // Scaled as text, because 2.007 * 1000 is more than 2007.
  const value = Number(`${digits}e${power + shift}`);
  return Math.ceil(binary ? value * 1024 ** ('KMGTPE'.indexOf(binary) + 1) : value);
}

export function amountsOf(quantities: Quantities = {}, otherwise = NOTHING): Amounts {
  return {
    cpu: parseQuantity(quantities.cpu, 3) ?? otherwise.cpu,
    mem: parseQuantity(quantities.memory) ?? otherwise.mem,
    disk: parseQuantity(quantities['ephemeral-storage']) ?? otherwise.disk,
    pods: parseQuantity(quantities.pods) ?? otherwise.pods,
  };
}

function combine(a: Amounts, b: Amounts, by: (x: number, y: number) => number): Amounts {
  return { cpu: by(a.cpu, b.cpu), mem: by(a.mem, b.mem), disk: by(a.disk, b.disk), pods: by(a.pods, b.pods) };
}

export function plus(a: Amounts, b: Amounts, times = 1): Amounts {
  return combine(a, b, (x, y) => x + y * times);
}

export function fits(need: Amounts, room: Amounts): boolean {
  return need.cpu <= room.cpu && need.mem <= room.mem && need.disk <= room.disk && need.pods <= room.pods;
}

/** The least of each resource. */
export function leastOf(all: Amounts[]): Amounts {
  return all.reduce((a, b) => combine(a, b, Math.min), all[0] ?? NOTHING);
}

/** The larger of the parts of a node's CPU and memory that `need` takes. */
export function shareOf(need: Amounts, room: Amounts): number {
  return Math.max(need.cpu / room.cpu, need.mem / room.mem);
}

/** A limit stands in for a missing request. The API server fills that in for pods, but not for templates. */
function requested({ resources }: { resources?: Resources }): Quantities {
  return { ...resources?.limits, ...resources?.requests };
}

export function isSidecar({ restartPolicy }: Container): boolean {
  return restartPolicy === 'Always';
}

/** The most that a pod needs at any one time. Each init container runs beside the sidecars before it. */
export function requestsOf(spec: PodSpec): Amounts {
  let [running, peak] = [NOTHING, NOTHING];
  for (const container of spec.initContainers ?? []) {
    const together = plus(running, amountsOf(requested(container)));
    peak = combine(peak, together, Math.max);
    if (isSidecar(container)) running = together;
  }
  for (const container of spec.containers) running = plus(running, amountsOf(requested(container)));
  const whole = amountsOf(spec.resources?.requests, combine(peak, running, Math.max));
  return { ...plus(whole, amountsOf(spec.overhead)), pods: 1 };
}

/** Something that the pod asks for and no rented node has, such as a GPU or huge pages. */
export function specialResourceOf(spec: PodSpec): string | undefined {
  const [name] =
    [spec, ...spec.containers, ...(spec.initContainers ?? [])]
      .flatMap((part) => Object.entries(requested(part)))
      .find(([resource, quantity]) => !STANDARD.has(resource) && parseQuantity(quantity)) ?? [];
  return name ?? spec.resourceClaims?.[0]?.name;
}
