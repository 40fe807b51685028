import { SECOND } from '../../host/clock.ts';
import type { Drain } from '../../kinds/node.ts';
import { daemonSetOf, isFinished, isWork, type Pod } from '../kubernetes.ts';
import { whyProtected } from '../protection.ts';

/** How long after a cordon the scheduler may still bind a pod that it had already placed. */
const SETTLING = 2 * SECOND;
/** A pod that is still there this long after its grace period is held by a finalizer, or by a kubelet that is gone. */
const LINGERING = 30 * SECOND;
/** Work ends this long before the contract does, which leaves the DaemonSets a moment. */
const LAST_MOMENT = 15 * SECOND;
const USUAL_GRACE_SECONDS = 30;
/** That of `system-cluster-critical`. Other DaemonSets may need such pods in order to end. */
const CRITICAL = 2_000_000_000;

/** A cordoned node, and what is on it. */
export interface Situation extends Drain {
  pods: readonly Pod[];
  /** Whether any pod of the cluster has no node yet. */
  hasUnbound: boolean;
  /** When we began to watch the cluster. */
  watchedSince: number;
  expiresAt: number | undefined;
  now: number;
}

/** A pod that is not to be evicted, and why, as words that follow its name. */
export interface Stay {
  pod: Pod;
  why: string;
}

export interface Move {
  pod: Pod;
  graceSeconds: number;
}

export interface Moves {
  do: 'move';
  /** Through the Eviction API, which may refuse. */
  evict: Move[];
  /** To be ended unless they can be evicted, since the machine is about to go from under them. */
  overdue: (Move & Partial<Stay>)[];
  /** Pods of DaemonSets, which no budget can move elsewhere. */
  stop: Move[];
  staying: Stay[];
  ending: Pod[];
  /** When time alone changes the plan. */
  until: number;
}

export type Plan =
  | Moves
  | ({ do: 'backOut' } & Stay)
  | { do: 'settle'; until: number }
  | { do: 'noteDaemons'; uids: string[] }
  | { do: 'release' };

/** Whether the node could as well be kept. Such a drain gives way, where any other waits. */
export const isOptional = (reason: Drain['reason']) => reason === 'Idle' || reason === 'Underused';

export function planDrain(situation: Situation): Plan {
  const { reason, daemons, since, hasUnbound, watchedSince, now } = situation;
  const pods = situation.pods.filter((pod) => !isFinished(pod) && now < givenUpAt(pod));
  const work = pods.filter(isWork);
  if (work.length > 0) {
    const stays = work.flatMap((pod) => {
      const why = whyStays(pod, situation);
      return why ? { pod, why } : [];
    });
    return stays[0] && isOptional(reason) ? { do: 'backOut', ...stays[0] } : moveWork(work, stays, situation);
  }

  const settled = Math.max(Date.parse(since), watchedSince) + SETTLING;
  if (hasUnbound && now < settled) return { do: 'settle', until: settled };

  const agents = pods.filter(daemonSetOf);
  if (!daemons && agents.length > 0)
    return { do: 'noteDaemons', uids: agents.map(({ metadata }) => metadata.uid) };
  // One that tolerates every taint is made again at once, and would be for ever.
  const noted = agents.filter(({ metadata }) => daemons?.includes(metadata.uid));
  return noted.length > 0 ? stopDaemons(noted, situation) : { do: 'release' };
}

function whyStays(pod: Pod, { reason, since }: Situation): string | undefined {
  if (isEnding(pod)) return undefined;
  if (reason === 'Idle') return 'has landed on it';
  const isLate = Date.parse(pod.metadata.creationTimestamp) > Date.parse(since) + SETTLING;
  return whyProtected(pod) ?? (isLate ? 'came in spite of the cordon, and so would come again' : undefined);
}

function moveWork(work: Pod[], stays: Stay[], { since, expiresAt = Infinity, now }: Situation): Moves {
  const time = expiresAt - Date.parse(since);
  const end = expiresAt - Math.min(LAST_MOMENT, time / 4);
  // However long a pod's grace period, its budget or protection holds for half of the time that there was.
  const halfway = Date.parse(since) + time / 2;
  const moves = waitingFor(work);
  for (const pod of work.filter((each) => !isEnding(each))) {
    const lastCall = Math.max(end - graceOf(pod) * SECOND, halfway);
    const stay = stays.find((each) => each.pod === pod);
    if (now >= lastCall) {
      moves.overdue.push({ ...moveOf(pod, end - now), ...stay });
      continue;
    }
    moves.until = Math.min(moves.until, lastCall);
    if (stay) moves.staying.push(stay);
    else moves.evict.push(moveOf(pod, end - now));
  }
  return moves;
}

function stopDaemons(pods: Pod[], { expiresAt = Infinity, now }: Situation): Moves {
  const ordinary = pods.filter(({ spec }) => (spec.priority ?? 0) < CRITICAL);
  const next = ordinary.length > 0 ? ordinary : pods;
  const stop = next.filter((pod) => !isEnding(pod)).map((pod) => moveOf(pod, expiresAt - now));
  return { ...waitingFor(next), stop };
}

function waitingFor(pods: Pod[]): Moves {
  const until = Math.min(...pods.map(givenUpAt));
  return { do: 'move', evict: [], overdue: [], stop: [], staying: [], ending: pods.filter(isEnding), until };
}

const isEnding = ({ metadata }: Pod) => metadata.deletionTimestamp !== undefined;
const graceOf = ({ spec }: Pod) => spec.terminationGracePeriodSeconds ?? USUAL_GRACE_SECONDS;

/** A pod's deletionTimestamp is the end of its grace period. */
function givenUpAt({ metadata: { deletionTimestamp } }: Pod): number {
  return deletionTimestamp ? Date.parse(deletionTimestamp) + LINGERING : Infinity;
}

/** Never 0, with which a pod would vanish from the cluster while it still ran. */
function moveOf(pod: Pod, timeLeft: number): Move {
  return { pod, graceSeconds: Math.max(1, Math.min(graceOf(pod), Math.floor(timeLeft / SECOND))) };
}
