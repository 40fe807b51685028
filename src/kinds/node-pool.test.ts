import { expect, test } from 'vitest';
import { faultsOf } from './node-pool.ts';

const DID = 'did:plc:abc123';
const taint = (key) => ({ key, effect: 'NoSchedule' });

test.each([
  ['minNodes', 'maxNodes (10)', { minNodes: 11 }],
  ['minNodes', 'maxCpus (2)', { minNodes: 3, maxCpus: 2 }],
  ['minNodes', 'maxMem (7G)', { minNodes: 2, maxMem: '7G', nodeSizes: [{ cpus: 1, mem: '4G' }] }],
  ['nodeSizes', 'maxCpus (2)', { maxCpus: 2, nodeSizes: [{ cpus: 4, mem: '4G' }] }],
  ['nodeSizes', 'at least 1G', { nodeSizes: [{ cpus: 1, mem: '512M' }] }],
  ['nodeSizes', 'expected a size', { nodeSizes: [{ cpus: 1, mem: 'lots' }] }],
  ['maxMem', 'expected a size', { minNodes: 2, maxMem: 'lots' }],
  ['bidderDids', 'also denied', { bidderDids: [DID], denyBidderDids: [DID] }],
  ['nodeLabels', 'the kubelet sets', { nodeLabels: { 'kubernetes.io/hostname': 'a' } }],
  ['nodeLabels', 'a domain', { nodeLabels: { 'Example.com/team': 'a' } }],
  ['nodeLabels', 'up to 63', { nodeLabels: { team: 'a b' } }],
  ['nodeTaints', "Kubernetes' own", { nodeTaints: [taint('node.kubernetes.io/not-ready')] }],
  ['nodeTaints', 'already', { nodeTaints: [taint('team'), { ...taint('team'), value: 'b' }] }],
])('%s is refused: %s', (field, cause, pool) => {
  expect(faultsOf(pool)).toEqual([{ field, message: expect.stringContaining(cause) }]);
});

test('limits that are just met are taken', () => {
  const nodeSizes = [
    { cpus: 2, mem: '4G' },
    { cpus: 4, mem: '8G' },
  ];
  expect(faultsOf({ minNodes: 2, maxNodes: 2, maxCpus: 4, maxMem: '8G', nodeSizes })).toEqual([]);
});
