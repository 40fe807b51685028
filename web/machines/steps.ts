import type { ComputeContract, Progress } from '../../src/kinds/compute-contract.ts';
import { hasFailed } from '../../src/kinds/contract-phase.ts';

export interface Step {
  label: string;
  state: 'done' | 'failed' | 'current' | 'ahead';
  /** When the step before it ended, if this one has begun. In milliseconds since 1970. */
  from?: number;
  /** When it ended. */
  at?: number;
  /** Whether it is part of getting the machine, and so is drawn to scale. */
  setUp: boolean;
}

const SET_UP: [Progress['phase'], done: string, doing: string][] = [
  ['rfp_submitted', 'Request published', 'Publishing'],
  ['winner_selected', 'Bid chosen', 'Taking bids'],
  ['accepted', 'Bid accepted', 'Accepting'],
  ['receipt', 'Receipt verified', 'Awaiting a receipt'],
  ['network', 'Machine ready', 'Starting'],
];

/** The steps that a rental has taken, the one that it is in, and those on its way to a machine. */
export function stepsOf(contract: ComputeContract): Step[] {
  const { metadata, spec, status } = contract;
  const { timestamps = {}, termination } = status.contract ?? {};
  let last = Date.parse(timestamps.requested ?? metadata.creationTimestamp);
  const steps: Step[] = [{ label: 'Asked for', state: 'done', at: last, setUp: true }];
  function reach(label: string, time: string, setUp: boolean, state: Step['state'] = 'done') {
    steps.push({ label, state, from: last, at: Date.parse(time), setUp });
    last = Date.parse(time);
  }

  let underWay = true;
  for (const [step, words, doing] of SET_UP) {
    const label = step === 'network' && spec.computeKind === 'deno' ? 'Program run' : words;
    const time = timestamps[step];
    // After a refusal the next bid is tried, and the later steps of the last try keep their older times.
    if (underWay && time && (step === 'rfp_submitted' || Date.parse(time) >= last)) reach(label, time, true);
    else {
      if (!status.release && !status.finishedAt)
        steps.push(
          underWay
            ? { label: doing, state: 'current', from: last, setUp: true }
            : { label, state: 'ahead', setUp: true },
        );
      underWay = false;
    }
  }

  if (status.release) reach('Release asked for', status.release.requestedAt, false);
  if (status.finishedAt) {
    if (hasFailed(contract))
      reach('Failed', status.finishedAt, !timestamps.network && !status.release, 'failed');
    else reach(termination ? 'Machine gone' : 'Ended', status.finishedAt, false);
  } else if (status.release) steps.push({ label: 'Releasing', state: 'current', from: last, setUp: false });
  else if (status.phase === 'Held') steps.push({ label: 'Held', state: 'current', from: last, setUp: false });
  return steps;
}
