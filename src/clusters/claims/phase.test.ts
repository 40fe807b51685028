import { expect, test } from 'vitest';
import { following } from './phase.ts';

const ref = { uri: 'at://r', cid: 'c' };
const held = {
  phase: 'Held',
  secretsFetchedAt: 'then',
  contract: { winner: { did: 'did:plc:b' }, receipt: ref },
};
const gone = (reason, said) => ({
  phase: 'Released',
  reason,
  message: 'gone',
  contract: { termination: { reason: said, observedAt: 'noon' } },
});
const follow = (status, rental, spec = {}) => following({ spec, status }, { status: rental });

test.each([
  ['Bidding', { phase: 'Pending' }, 'Bidding'],
  ['Bidding', { phase: 'Requesting', contract: { accept: ref } }, 'Provisioning'],
  ['Provisioning', { phase: 'Requesting', contract: {} }, 'Bidding'],
  ['Bidding', { ...held, secretsFetchedAt: undefined }, 'Provisioning'],
  ['Bidding', held, 'Joining'],
  ['Running', { phase: 'Releasing' }, 'Running'],
  ['Running', gone('GuestLost', 'vmm_exited'), 'Lost'],
  ['Running', gone('Expired', 'expired'), 'Lost'],
  ['Running', gone('Released', 'deleted_on_request'), 'Released'],
  ['Bidding', { phase: 'Released', reason: 'Cancelled' }, 'Released'],
  ['Bidding', { phase: 'Failed', failure: { reason: 'Full', message: 'full' } }, 'Failed'],
  ['Provisioning', { phase: 'Releasing', failure: { reason: 'BootTimeout', message: 'slow' } }, 'Failed'],
  ['Lost', held, 'Lost'],
  ['Failed', held, 'Failed'],
])('a claim that is %s, with a contract like %j, is %s', (phase, rental, next) => {
  expect(follow({ phase }, rental).phase).toBe(next);
});

test('a claim runs only once its node has joined, or has been adopted', () => {
  expect(follow({ phase: 'Joining', joinedAt: 'now' }, held)).toMatchObject({
    phase: 'Running',
    winner: 'did:plc:b',
    receipt: ref,
  });
  expect(follow({ phase: 'Adopting' }, held, { adoptJoinedNode: ref }).phase).toBe('Running');
});

test('a lost claim says why, and when', () => {
  expect(follow({ phase: 'Running' }, gone('OutOfMemory', 'oom'))).toMatchObject({
    reason: 'OutOfMemory',
    message: 'gone (oom, at noon)',
  });
});
