import type { ComponentChildren } from 'preact';

export type Tone = 'neutral' | 'good' | 'busy' | 'warn' | 'bad';

export function Badge({ tone = 'neutral', children }: { tone?: Tone; children: ComponentChildren }) {
  return <span class={`badge tone-${tone}`}>{children}</span>;
}

const PHASES: [Tone, string[]][] = [
  ['good', ['Held', 'Ready', 'Running', 'Won', 'Deployed', 'Selling']],
  [
    'busy',
    [
      'Pending',
      'Requesting',
      'Booting',
      'Starting',
      'Provisioning',
      'Offered',
      'Reserved',
      'Deploying',
      'Bidding',
      'Joining',
      'Adopting',
    ],
  ],
  [
    'warn',
    [
      'Releasing',
      'Abandoned',
      'Dark',
      'Deleting',
      'Terminating',
      'Draining',
      'Degraded',
      'Ending',
      'Stopping',
    ],
  ],
  ['bad', ['Failed', 'Lost', 'Refused', 'Error', 'Unavailable', 'Down']],
];

/** The phase of any kind of object. */
export function StatusBadge({ phase }: { phase: string }) {
  return <Badge tone={PHASES.find(([, phases]) => phases.includes(phase))?.[0]}>{phase}</Badge>;
}
