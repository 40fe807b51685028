import { expect, test } from 'vitest';
import { timestamp } from '../host/clock.ts';
import { Capacity } from './capacity.ts';
import { objection } from './verdict.ts';

const limits = { capacity: { cpus: 2, mem: '4G', disk: '50G' }, overcommit: { cpus: 1, mem: 1, disk: 1 } };
const hostFault = { detail: 'no namespaces' };
const node = { flavor: 'node' };

test.each([
  [undefined, {}],
  ['Untrusted', { policy: { allowed: false }, hostFault, vm: { cpus: 3 } }],
  ['OperatorOnly', { sharesKernel: true }],
  [undefined, { sharesKernel: true, requester: 'operator' }],
  [undefined, { sharesKernel: true, bidder: { spec: { sharedKernel: 'Trusted' } } }],
  ['OperatorOnly', { sharesKernel: true, vm: node, bidder: { spec: { sharedKernel: 'Trusted' } } }],
  [undefined, { sharesKernel: true, vm: node, requester: 'operator' }],
  [undefined, { vm: node }],
  ['Unsupported', { vm: node, flavors: [] }],
  ['Unsupported', { vm: { flavor: '' } }],
  ['Unsupported', { vm: { kind: 'sandbox' } }],
  ['Unsupported', { vm: { mem: 'lots' } }],
  ['Unsupported', { vm: { user_data: 'x'.repeat(2 ** 18 + 1) } }],
  [undefined, { vm: { expiresAt: timestamp(1) } }],
  ['Expired', { vm: { expiresAt: timestamp(0) } }],
  ['Expired', { vm: { expiresAt: 'soon' } }],
  ['HostUnfit', { hostFault }],
  ['TooLarge', { vm: { cpus: 3 } }],
  ['Full', { capacity: new Capacity({ ...limits, maxConcurrentGuests: 0 }) }],
])('the objection is %s in situation %#', (reason, change) => {
  const situation = {
    bidder: { metadata: { name: 'seller' }, spec: { sharedKernel: 'Operator', operator: 'operator' } },
    requester: 'renter',
    vm: {},
    policy: { allowed: true },
    capacity: new Capacity(limits),
    flavors: ['node'],
    now: 0,
  };
  expect(objection({ ...situation, ...change })?.reason).toBe(reason);
});
