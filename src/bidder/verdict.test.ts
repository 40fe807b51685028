import { expect, test } from 'vitest';
import { timestamp } from '../host/clock.ts';
import { GiB, MiB } from '../kinds/quantity.ts';
import { Capacity } from './capacity.ts';
import { verdictOn } from './verdict.ts';

const limits = { capacity: { cpus: 2, mem: '4G', disk: '50G' }, overcommit: { cpus: 1, mem: 1, disk: 1 } };
const vmDriver = {
  sharesKernel: false,
  flavors: ['node', 'full'],
  leastMemory: (flavor) => (flavor ? 512 : 128) * MiB,
};
const qemu = { name: 'qemu', driver: vmDriver };
const firecracker = { name: 'firecracker', driver: vmDriver };
const namespace = { name: 'namespace', driver: { sharesKernel: true, flavors: ['node'] } };
const rootless = { name: 'namespace', driver: { sharesKernel: true, flavors: [] } };
const deno = { name: 'deno', driver: { sharesKernel: true, flavors: [] } };
const broken = (backend) => ({
  ...backend,
  fault: { detail: `no ${backend.name}`, fix: `Get ${backend.name}.` },
});

const node = { flavor: 'node' };
const operator = { requester: 'operator' };
const specOf = (spec) => ({
  metadata: { name: 'seller' },
  spec: { sharedKernel: 'Operator', operator: 'operator', ...spec },
});
const trusting = { bidder: specOf({ sharedKernel: 'Trusted' }) };
const PACKAGES = '#cloud-config\npackages: [git]\n';

const verdict = (change) =>
  verdictOn({
    bidder: specOf({}),
    requester: 'renter',
    vm: {},
    policy: { allowed: true },
    capacity: new Capacity(limits),
    candidates: [namespace, qemu, deno],
    freeDisk: 100 * GiB,
    now: 0,
    ...change,
  });

test.each([
  ["the operator's own work", operator, 'namespace'],
  ["a stranger's", {}, 'qemu'],
  ["a trusted stranger's", trusting, 'namespace'],
  ['a request for a VM', { ...operator, vm: { isolation: 'vm' } }, 'qemu'],
  ['a request for the full image', { ...operator, vm: { flavor: 'full' } }, 'qemu', 'full'],
  ['work where namespaces are forbidden', { ...operator, candidates: [broken(namespace), qemu] }, 'qemu'],
  ['work where Firecracker is unfit', { candidates: [broken(firecracker), qemu] }, 'qemu'],
  ['work where it is fit', { candidates: [firecracker, qemu] }, 'firecracker'],
  ["root's own node", { ...operator, vm: node }, 'namespace', 'node'],
  ["an ordinary user's node", { ...operator, vm: node, candidates: [rootless, qemu] }, 'qemu', 'node'],
  ["a trusted stranger's node", { ...trusting, vm: node }, 'qemu', 'node'],
  ['user data that needs cloud-init', { vm: { user_data: PACKAGES } }, 'qemu', 'full'],
  ['a node with such user data', { vm: { ...node, user_data: PACKAGES } }, 'qemu', 'node'],
  [
    'a guest too small for a VM',
    { ...operator, vm: { mem: '127M' }, candidates: [qemu, namespace] },
    'namespace',
  ],
  ['the smallest VM', { vm: { mem: '128M' } }, 'qemu'],
  ["a stranger's sandbox", { vm: { kind: 'deno' } }, 'deno'],
  ["the operator's sandbox with the network", { ...operator, vm: { kind: 'deno', net: true } }, 'deno'],
  [
    "the operator's sandbox where no other's runs",
    { ...operator, bidder: specOf({ sandboxes: 'Operator' }), vm: { kind: 'deno' } },
    'deno',
  ],
  ['a request about to expire', { vm: { expiresAt: timestamp(1) } }, 'qemu'],
  ['a request that just leaves the disk reserve', { freeDisk: 1536 * MiB }, 'qemu'],
])('%s goes to the right backend', (_title, change, backend, flavor) => {
  expect(verdict(change)).toEqual({ backend, flavor });
});

test.each([
  ['Untrusted', { policy: { allowed: false }, candidates: [broken(qemu)], vm: { cpus: 3 } }],
  ['OperatorOnly', { candidates: [namespace, broken(qemu)] }],
  ['OperatorOnly', { ...trusting, vm: node, candidates: [namespace] }],
  ['OperatorOnly', { ...trusting, vm: { kind: 'deno', net: true } }],
  ['OperatorOnly', { bidder: specOf({ sandboxes: 'Operator' }), vm: { kind: 'deno' } }],
  ['Unsupported', { ...operator, vm: node, candidates: [rootless] }],
  ['Unsupported', { ...operator, vm: { isolation: 'vm' }, candidates: [namespace] }],
  ['Unsupported', { vm: { isolation: 'enclave' } }],
  ['Unsupported', { vm: { kind: 'deno', isolation: 'vm' } }],
  ['Unsupported', { vm: { flavor: '' } }],
  ['Unsupported', { vm: { kind: 'sandbox' } }],
  ['Unsupported', { vm: { mem: 'lots' } }],
  ['Unsupported', { vm: { user_data: 'x'.repeat(2 ** 18 + 1) } }],
  ['Expired', { vm: { expiresAt: timestamp(0) } }],
  ['Expired', { vm: { expiresAt: 'soon' } }],
  ['HostUnfit', { ...operator, vm: { isolation: 'vm' }, candidates: [namespace, broken(qemu)] }],
  ['HostUnfit', { vm: { kind: 'deno' }, candidates: [qemu, broken(deno)] }],
  [
    'HostUnfit',
    {
      ...operator,
      vm: { kind: 'deno', net: true },
      candidates: [{ ...deno, network: { status: 'partial' } }],
    },
  ],
  ['TooSmall', { vm: { mem: '127M' } }],
  ['TooSmall', { vm: { mem: '511M', user_data: PACKAGES } }],
  ['TooLarge', { vm: { cpus: 3 } }],
  ['Full', { capacity: new Capacity({ ...limits, maxConcurrentGuests: 0 }) }],
  ['Full', { bidder: specOf({ diskReserve: '100G' }) }],
])('the objection is %s in situation %#', (reason, change) => {
  expect(verdict(change).reason).toBe(reason);
});

test('a disk that is too full is declined with the figures', () => {
  expect(verdict({ freeDisk: 1535 * MiB })).toMatchObject({
    reason: 'Full',
    message: 'has 1535M of disk free, and needs 1536M for this',
  });
});

test('where no VM works the fix is for QEMU, wherever Firecracker is in the list', () => {
  const vm = { isolation: 'vm' };
  for (const first of [[], [namespace]])
    expect(verdict({ vm, candidates: [...first, broken(firecracker), broken(qemu)] }).next).toBe('Get qemu.');
});
