import { expect, test } from 'vitest';
import { startingPods } from './starting.ts';

const podThat = (waiting) => ({
  metadata: {},
  spec: { nodeName: 'n1' },
  status: { phase: 'Pending', containerStatuses: [{ image: 'app:1', state: { waiting } }] },
});

test.each([
  [{ reason: 'ContainerCreating' }, 'the kubelet of n1 is starting it'],
  [
    { reason: 'CreateContainerConfigError', message: 'no such ConfigMap' },
    'the kubelet of n1 says: no such ConfigMap',
  ],
  [
    { reason: 'ErrImagePull', message: 'no route' },
    'n1 does not have the image app:1, and nodes reach no registry',
  ],
])('a pod whose container waits with %j is explained', (waiting, message) => {
  expect(startingPods([podThat(waiting)])).toMatchObject([{ reason: waiting.reason, message }]);
});
