import { expect, test } from 'vitest';
import { objection, SIGNERS } from './verdict.ts';

const claimIn = (phase, metadata = {}) => ({
  metadata,
  spec: { nodeName: 'demo-node1', slot: 7 },
  status: { phase },
});
const joining = claimIn('Joining');

const client = {
  signer: SIGNERS.client,
  username: 'system:bootstrap:abcdef',
  commonNames: ['system:node:demo-node1'],
  organizations: ['system:nodes'],
  altNames: [],
};
const serving = {
  ...client,
  signer: SIGNERS.serving,
  username: 'system:node:demo-node1',
  altNames: [
    { type: 'dns', value: 'demo-node1' },
    { type: 'ip', value: '10.254.0.7' },
  ],
};

test('a node gets its first certificate by its token, then its serving one and renewals as itself', () => {
  expect(objection(client, joining, 'abcdef')).toBeUndefined();
  expect(objection(serving, joining, 'abcdef')).toBeUndefined();
  expect(objection({ ...client, username: serving.username }, claimIn('Running'), undefined)).toBeUndefined();
});

test.each([
  ["another node's token", { ...client, username: 'system:bootstrap:zzzzzz' }, 'neither'],
  ['another node', { ...client, username: 'system:node:demo-node2' }, 'neither'],
  ['a second name', { ...client, commonNames: [...client.commonNames, 'admin'] }, 'no claim'],
  ['a name with no claim', { ...client, commonNames: ['system:node:demo-node2'] }, 'no claim'],
  ['a second group', { ...client, organizations: ['system:nodes', 'system:masters'] }, 'no other'],
  ['a client with a host name', { ...client, altNames: serving.altNames }, 'no other names'],
  ['a serving one by the token', { ...serving, username: client.username }, 'only demo-node1'],
  [
    "another node's address",
    { ...serving, altNames: [{ type: 'ip', value: '10.254.0.8' }] },
    'not demo-node1',
  ],
  [
    "the API server's name",
    { ...serving, altNames: [{ type: 'dns', value: 'kubernetes' }] },
    'not demo-node1',
  ],
])('a request is denied for %s', (_, request, reason) => {
  expect(objection(request, joining, 'abcdef')).toContain(reason);
});

test.each(['Pending', 'Bidding', 'Provisioning', 'Adopting', 'Failed', 'Released', 'Lost'])(
  'nothing is granted while the claim is %s',
  (phase) => {
    for (const request of [client, serving])
      expect(objection(request, claimIn(phase), 'abcdef')).toContain('not Joining');
  },
);

test('a token is of no use once it is revoked, its node has joined, or its claim is going', () => {
  expect(objection({ ...client, username: 'system:bootstrap:undefined' }, joining, undefined)).toBeDefined();
  expect(objection(client, claimIn('Running'), 'abcdef')).toBeDefined();
  expect(objection(client, claimIn('Joining', { deletionTimestamp: 'now' }), 'abcdef')).toBeDefined();
});
