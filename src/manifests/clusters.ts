import type { FieldFault } from './schema-faults.ts';

// What a schema cannot see in a valid Cluster.

export function clusterWarnings({ running }: { running?: boolean }): FieldFault[] {
  if (running !== undefined) return [];
  return [
    {
      path: ['spec', 'running'],
      message: 'is not set, so a new cluster stays stopped',
      hint: 'To start it, add "running: true".',
    },
  ];
}
