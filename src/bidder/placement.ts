import type { Explanation } from '../kinds/fields.ts';
import type { Flavor } from '../kinds/machine.ts';
import type { BackendName } from '../kinds/names.ts';
import type { Bidder } from '../kinds/parties.ts';
import { formatSize } from '../kinds/quantity.ts';
import type { Driver, Finding } from '../machines/driver.ts';
import { isOfReference, needsCloudInit } from '../machines/user-data.ts';
import { LACK_OF_VMS, lackOfFlavor, TO_SELL_VMS } from '../market/offering-fit.ts';
import type { Vm } from '../market/shapes.ts';
import { requestedSize } from './capacity.ts';

/** A backend, as far as it is known. One that has not been probed has no fault. */
export interface Candidate {
  name: BackendName;
  driver: Pick<Driver, 'sharesKernel' | 'flavors' | 'leastMemory'>;
  fault: Finding | undefined;
  network: Finding | undefined;
}

export interface Request {
  bidder: Bidder;
  requester: string;
  vm: Vm;
}

export interface Placement {
  backend: BackendName;
  flavor: Flavor | undefined;
}

/** Of the reasons that backends give, the one that is nearest to a sale comes first. */
const NEAREST = ['TooSmall', 'OperatorOnly', 'HostUnfit', 'Unsupported'];

/** The first backend that can serve the request, or why none can. */
export function place(request: Request, candidates: Candidate[]): Placement | Explanation {
  const misses: Explanation[] = [];
  // Few hosts can run Firecracker, so what another backend lacks is the better advice.
  const lastResort: Explanation[] = [];
  for (const candidate of candidates.filter((each) => isOfKind(request, each))) {
    const barred = bar(request, candidate) ?? unfit(request, candidate);
    const flavor = barred ? undefined : flavorFor(request, candidate);
    const miss = barred ?? tooSmall(request, candidate, flavor);
    if (!miss) return { backend: candidate.name, flavor };
    (candidate.name === 'firecracker' ? lastResort : misses).push(miss);
  }
  const [nearest] = [...misses, ...lastResort].toSorted(
    (a, b) => NEAREST.indexOf(a.reason) - NEAREST.indexOf(b.reason),
  );
  return (
    nearest ??
    unsupported(request.vm.kind === 'deno' ? 'sells no sandboxes' : 'does not sell that compute kind')
  );
}

/** Whether the backend might serve the request, so that the host is worth probing for it. */
export function isEligible(request: Request, candidate: Candidate): boolean {
  return isOfKind(request, candidate) && !bar(request, candidate);
}

function isOfKind({ vm: { kind = 'vm' } }: Request, { name }: Candidate): boolean {
  return kind === (name === 'deno' ? 'deno' : 'vm');
}

function bar(
  { vm, bidder: { spec }, requester }: Request,
  { name, driver }: Candidate,
): Explanation | undefined {
  const { sharesKernel, flavors } = driver;
  if (vm.isolation !== undefined && vm.isolation !== 'vm') return unsupported('does not know that isolation');
  if (vm.isolation && sharesKernel) return unsupported(LACK_OF_VMS, TO_SELL_VMS);
  const needed = vm.flavor ?? (name !== 'deno' && isOfReference(vm.user_data ?? '') ? 'full' : undefined);
  if (needed !== undefined && !flavors.some((flavor) => flavor === needed))
    return unsupported(lackOfFlavor(needed), TO_SELL_VMS);

  if (requester === spec.operator) return undefined;
  if (name === 'deno' && spec.sandboxes === 'Operator') {
    return operatorOnly(
      'runs sandboxes for its operator alone',
      'Rent from another bidder, or ask its operator to set spec.sandboxes to Trusted.',
    );
  }
  if (name === 'deno') {
    const message = 'gives a sandbox the network only for its operator';
    return vm.net ? operatorOnly(message, 'Do without --net, or run a bidder of your own.') : undefined;
  }
  if (sharesKernel && vm.flavor === 'node') {
    return operatorOnly(
      "has only nodes with root's power over its host, and rents those to its operator alone",
      'Rent from another bidder, or ask its operator to run: tender up --backend qemu',
    );
  }
  if (sharesKernel && spec.sharedKernel === 'Operator') {
    return operatorOnly(
      "has only guests that share the host's kernel, and rents those to its operator alone",
      'Rent from another bidder, or ask its operator to sell VMs or to set spec.sharedKernel to Trusted.',
    );
  }
  return undefined;
}

function unfit({ vm }: Request, { name, fault, network }: Candidate): Explanation | undefined {
  if (!fault && name === 'deno' && vm.net && network && network.status !== 'ok')
    return { reason: 'HostUnfit', message: `has no route out: ${network.detail}`, next: network.fix };
  return fault && { reason: 'HostUnfit', message: `cannot start guests: ${fault.detail}`, next: fault.fix };
}

function flavorFor({ vm }: Request, { driver: { flavors } }: Candidate): Flavor | undefined {
  if (vm.flavor !== undefined) return flavors.find((flavor) => flavor === vm.flavor);
  return flavors.includes('full') && needsCloudInit(vm.user_data ?? '') ? 'full' : undefined;
}

function tooSmall(
  { vm }: Request,
  { driver }: Candidate,
  flavor: Flavor | undefined,
): Explanation | undefined {
  const least = driver.leastMemory?.(flavor) ?? 0;
  if (requestedSize(vm).mem >= least) return undefined;
  return {
    reason: 'TooSmall',
    message: `needs at least ${formatSize(least)} of memory for ${flavor ? `its ${flavor} image` : 'a guest'}`,
    next: `Ask for more, with --mem ${formatSize(least)}.`,
  };
}

export function unsupported(
  message: string,
  next = 'Change the request, or rent from another bidder.',
): Explanation {
  return { reason: 'Unsupported', message, next };
}

function operatorOnly(message: string, next: string): Explanation {
  return { reason: 'OperatorOnly', message, next };
}
