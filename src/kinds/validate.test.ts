import { expect, test } from 'vitest';
import { ComputeContract } from './compute-contract.ts';
import { Pds } from './network.ts';
import { validate } from './validate.ts';

const stored = {
  name: 'a',
  namespace: 'default',
  uid: 'u',
  resourceVersion: '1',
  generation: 1,
  creationTimestamp: '2026-01-01T00:00:00Z',
};
const objectOf = ({ apiVersion, kind }, spec, metadata = {}) => ({
  apiVersion,
  kind,
  metadata: { ...stored, ...metadata },
  spec,
});

test.each([
  ['spec.mem: expected a size', ComputeContract, { mem: 'lots' }],
  ['spec.memory: unknown field', ComputeContract, { memory: '1G' }],
  ['spec.bidderDids[0]: expected a DID', ComputeContract, { bidderDids: ['bob'] }],
  ['spec.policyArgs: expected a JSON object', ComputeContract, { policyArgs: '[]' }],
  ['spec.vmReadyTimeoutSec: Too big', ComputeContract, { vmReadyTimeoutSec: 9e15 }],
  ['metadata.name: use lower-case', ComputeContract, {}, { name: 'A' }],
  ['metadata.labels.a b: expected a name', ComputeContract, {}, { labels: { 'a b': 'c' } }],
  ['spec.plcRef: expected either a name or', Pds, { plcRef: 'local' }],
])('says "%s"', (message, kind, spec, metadata = undefined) => {
  expect(() => validate(kind, objectOf(kind, spec, metadata))).toThrow(message);
});

test('only mutable fields change after creation', () => {
  const before = validate(ComputeContract, objectOf(ComputeContract, undefined));
  const change = (spec) => validate(ComputeContract, objectOf(ComputeContract, spec), before);
  expect(change({ release: true }).spec).toMatchObject({ release: true, cpus: 1, mem: '1G', disk: '10G' });
  expect(() => change({ cpus: 2 })).toThrow('spec.cpus: cannot be changed');
});
