import { expect, test } from 'vitest';
import { arrivalOf } from './readiness.ts';

test.each([
  ['Requested', 'Requesting', undefined],
  ['Requested', 'Deployed', 'Deployed'],
  ['Staged', 'Deployed', undefined],
  ['Staged', 'Releasing', undefined],
  ['Staged', 'Staged', 'Staged'],
  ['Released', 'Deployed', undefined],
  ['Released', 'Released', 'Released'],
])('a wait for a %s entry that is %s ends with %s', (state, phase, arrival) => {
  const infra = {
    kind: 'Infra',
    metadata: { generation: 2 },
    spec: { contracts: [{ name: 'a', state }] },
    status: { observedGeneration: 2, phase, contracts: [{ name: 'a', phase }] },
  };
  expect(arrivalOf(infra)).toBe(arrival);
});
