import { backoff, MINUTE, SECOND, timestamp } from '../../host/clock.ts';
import type { ScalerState } from '../../kinds/cluster.ts';
import type { Node } from '../../kinds/node.ts';

const DENIAL = 2 * MINUTE;
/** Were a join enough to clear the count, nodes that die on arrival would be rented without pause. */
const PROOF = 2 * MINUTE;

type Setbacks = Pick<ScalerState, 'failures' | 'lastFailureAt' | 'backoffUntil' | 'denials' | 'counted'>;

/** Takes account of the nodes that have joined or ended since `earlier`, each once. */
export function setbacksOf(earlier: Setbacks, nodes: readonly Node[], now: number): Setbacks {
  let { failures, lastFailureAt, backoffUntil } = earlier;
  const denials = new Map(earlier.denials.map(({ did, until }) => [did, until]));
  const lives = nodes.flatMap(({ status: { joinedAt, ending } }) =>
    joinedAt && lastFailureAt && joinedAt > lastFailureAt
      ? (ending ? Date.parse(ending.at) : now) - Date.parse(joinedAt)
      : [],
  );
  if (lives.length > 0) backoffUntil = undefined;
  if (lives.some((life) => life >= PROOF)) [failures, lastFailureAt] = [0, undefined];
  const ended = nodes.filter(({ status }) => status.ending);
  const news = ended.filter(({ metadata }) => !earlier.counted.includes(metadata.name));
  for (const { status } of news)
    if (status.ending?.bidder) denials.set(status.ending.bidder, timestamp(now + DENIAL));

  // Nodes that were rented together and fail together are one setback.
  if (news.length > 0 && !(backoffUntil && Date.parse(backoffUntil) > now)) {
    // A node that had worked is replaced at once, the first time.
    const excused = failures === 0 && news.every(({ status }) => status.joinedAt);
    backoffUntil = excused ? undefined : timestamp(now + backoff(failures, 15 * SECOND, 5 * MINUTE));
    failures++;
    lastFailureAt = timestamp(now);
  }
  return {
    failures,
    lastFailureAt,
    backoffUntil,
    denials: [...denials]
      .filter(([, until]) => Date.parse(until) > now)
      .map(([did, until]) => ({ did, until })),
    counted: ended.map(({ metadata }) => metadata.name),
  };
}

/** Which of the bidders that could serve a node to leave out: those that failed us, unless there is no other. */
export function biddersToAvoid({ denials }: Setbacks, bidders: readonly string[]): string[] | undefined {
  const denied = bidders.filter((bidder) => denials.some(({ did }) => did === bidder));
  return denied.length > 0 && denied.length < bidders.length ? denied : undefined;
}
