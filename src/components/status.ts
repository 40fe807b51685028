import { conditionsFor } from '../control/conditions.ts';
import { messageOf, Outage, TenderError } from '../host/errors.ts';
import type { Component, ComponentStatus } from '../kinds/component.ts';
import type { Run, RunState } from './run.ts';
import type { Instance } from './service.ts';

type Observed = Pick<Run<Component, Instance>, 'state' | 'port' | 'restarts'>;

/** The status of a component whose service is in `run`, or which is suspended if there is none. */
export function statusOf({ status }: Component, run: Observed | undefined, now: number): ComponentStatus {
  const { reason, ...shown } = run
    ? describe(run.state)
    : { phase: 'Suspended' as const, reason: 'Suspended' };
  const next: Omit<ComponentStatus, 'ready'> = shown;
  const ready = next.phase === 'Ready';
  return {
    did: status.did,
    address: status.address,
    ...next,
    ready,
    port: run?.port ?? status.port,
    restarts: run?.restarts ?? status.restarts,
    conditions: conditionsFor(
      [{ type: 'Ready', holds: ready, reason, message: next.message }],
      status.conditions,
      now,
    ),
  };
}

function describe(state: RunState<Instance>): Omit<ComponentStatus, 'ready'> & { reason: string } {
  const { phase } = state;
  switch (phase) {
    case 'Starting':
      if (state.waitingFor instanceof Outage) return { phase, ...state.waitingFor.explanation };
      return state.waitingFor
        ? {
            phase,
            reason: 'NotReady',
            message: `waiting for ${state.waitingFor}`,
            next: `tender why ${state.waitingFor}`,
          }
        : { phase, reason: 'Starting' };
    case 'Ready': {
      const { url, startedAt, instance } = state;
      return {
        phase,
        reason: 'Ready',
        ...(url && { endpoint: url, endpoints: [{ name: /^(?!http)\w+/.exec(url)?.[0] ?? 'http', url }] }),
        startedAt,
        ...instance.status,
        ...instance.trouble?.(),
      };
    }
    case 'Failed': {
      const { reason, error = 'the service ended by itself' } = state;
      return {
        phase,
        reason,
        message: messageOf(error),
        next: error instanceof TenderError ? error.next : undefined,
      };
    }
  }
}
