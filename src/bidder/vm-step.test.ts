import { expect, test } from 'vitest';
import { nextVmStep } from './vm-step.ts';

const backendOf = (uid) => ({ metadata: { ownerReferences: [{ uid, controller: true }] } });
const [own, foreign] = [backendOf('vm'), backendOf('other')];
const deleting = { metadata: { deletionTimestamp: 'now' } };
const bound = { status: { conditions: [{ type: 'BackendBound', status: 'True' }] } };
const qemu = { backendRef: { kind: 'QemuVM' } };

test.each([
  ['a new one gets a backend', {}, undefined, 'bind'],
  ['its own backend is mirrored', bound, own, 'mirror'],
  ['a backend that has gone is not made again', bound, undefined, 'mourn'],
  ['nor is its namesake taken for it', bound, foreign, 'mourn'],
  ["another's backend is not taken over", {}, foreign, 'fail'],
  ['an unsupported backend fails', { spec: qemu }, undefined, 'fail'],
  ['a release comes before that', { spec: { ...qemu, release: {} } }, undefined, 'release'],
  ['an end is final', { status: { phase: 'Lost' } }, undefined, 'nothing'],
  ['deletion waits for its own backend', deleting, own, 'tearDown'],
  ["deletion leaves another's alone", deleting, foreign, 'finish'],
])('%s', (_title, { metadata, spec, status }, found, expected) => {
  const vm = {
    metadata: { uid: 'vm', ...metadata },
    spec: { backendRef: { kind: 'NamespaceVM', name: 'a' }, ...spec },
    status: { phase: 'Pending', ...status },
  };
  expect(nextVmStep(vm, found, vm.spec.backendRef.kind === 'NamespaceVM').do).toBe(expected);
});
