import { describe, expect, it, onTestFinished } from 'vitest';
import { listen } from '../../net/listen.ts';
import { KubernetesClient } from '../../store/kubernetes-client.ts';
import { endOf, getJob, jobPhase } from './job.ts';

describe('getJob', () => {
  it.each([
    ['Succeeded', 'SuccessCriteriaMet', 'True', 1],
    ['Succeeded', 'Complete', 'True', 0],
    ['Failed', 'FailureTarget', 'True', 1],
    ['Failed', 'Failed', 'True', 0],
    ['Running', 'Failed', 'False', 1],
    ['Pending', 'Suspended', 'True', 0],
  ])('says %s of a Job whose %s is %s, with %i active', (phase, type, status, active) => {
    expect(jobPhase({ active, conditions: [{ type, status }] })).toBe(phase);
  });

  it('keeps the end of a long log, in whole characters', () => {
    expect(endOf('€'.repeat(30_000) + 'ok')).toBe('€'.repeat(21_844) + 'ok');
    expect(endOf('')).toBe('');
  });

  it('reports a log that cannot be read, or is without end, and still reads the others', async () => {
    const names = ['good', 'lost', 'endless'];
    const pod = {
      metadata: { name: 'pod', creationTimestamp: '' },
      spec: { containers: [...names, 'late'].map((name) => ({ name })) },
      status: { containerStatuses: names.map((name) => ({ name, state: { running: {} } })) },
    };
    const logs = {
      good: () => new Response('hello'),
      lost: () => Response.json({ message: 'no route to the node' }, { status: 500 }),
      endless: () => new Response('x'.repeat(5000)),
    };
    const server = await listen({ host: '127.0.0.1', port: 0 });
    server.serve({
      fetch: ({ url }) =>
        logs[new URL(url).searchParams.get('container')]?.() ??
        Response.json({ metadata: { uid: 'u' }, items: [pod] }),
    });
    const client = new KubernetesClient({ url: server.url, maxReplyBytes: 4096 });
    onTestFinished(() => (client.close(), server.close()));
    const { pods } = await getJob(client, { namespace: 'default', name: 'job', tailLines: 10 });
    expect(pods[0].containers).toEqual([
      { name: 'good', state: 'Running', log: 'hello' },
      { name: 'lost', state: 'Running', logError: 'no route to the node' },
      { name: 'endless', state: 'Running', logError: 'its node did not send the log' },
      { name: 'late', state: 'Waiting' },
    ]);
  });
});
