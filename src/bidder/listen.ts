import type { StrongRef } from '../atproto/records.ts';
import { followStreams } from '../atproto/streams/streams.ts';
import type { Cache } from '../control/cache.ts';
import { delay, SECOND } from '../host/clock.ts';
import type { Bid } from '../kinds/bid.ts';
import type { StreamStatus } from '../kinds/delivery.ts';
import { PREPARING } from '../kinds/names.ts';
import { NSID } from '../market/nsid.ts';
import { authorOf, collectionOf } from '../market/refs.ts';
import { unlessRefused } from '../market/serve.ts';
import { CatchUp } from './catch-up.ts';
import type { BidderOptions } from './context.ts';
import type { Intake } from './intake.ts';
import type { LeaseIntake } from './lease-intake.ts';

const PREPARATION_CHECK = 2 * SECOND;

/** Brings to the intake what no call brings, until `signal` aborts. */
export async function listen(
  options: BidderOptions,
  bids: Cache<Bid>,
  intake: Intake,
  renewals: LeaseIntake,
  { signal, report }: { signal: AbortSignal; report(streams: StreamStatus[]): void },
): Promise<void> {
  const { party, runtime, streams } = options;
  const catchUp = new CatchUp(options, bids, intake, renewals);
  void catchUp.run(signal);
  if (!streams) return;

  const dealingWith = bids.index(({ spec, status }) => (status.finishedAt ? undefined : spec.requesterDid));
  const takers: Record<string, (ref: StrongRef) => Promise<unknown>> = {
    [NSID.rfp]: (ref) => intake.rfp(ref, { again: false }),
    [NSID.accept]: (ref) => intake.accept(ref),
    [NSID.event]: (ref) => intake.event(ref),
    [NSID.lease]: (ref) => renewals.hint(ref),
  };

  /** A requester that made no call cannot know to ask again once the backend is ready. */
  async function askAgain({ metadata }: Bid): Promise<void> {
    await delay(runtime.clock, PREPARATION_CHECK, signal);
    const bid = bids.get(metadata);
    if (!signal.aborted && bid && isPutOff(bid) && bid.metadata.generation === metadata.generation)
      await intake.rfp(bid.spec.rfp).catch(() => {});
  }
  bids.listen((_, bid) => void (bid && isPutOff(bid) && askAgain(bid)));

  await followStreams(
    streams,
    {
      collections: Object.keys(takers),
      wants: (hint) => collectionOf(hint) === NSID.rfp || dealingWith(authorOf(hint)).length > 0,
      take: async (hint) => void (await takers[collectionOf(hint)]?.(hint).catch(unlessRefused)),
      trusts: (did) => party.gate.acquaintances.isVouchedFor(did),
      catchUp: (surely) => catchUp.ask(surely),
      report,
    },
    { ...runtime, http: party.http, signal },
  );
}

function isPutOff({ metadata, status }: Bid): boolean {
  return (
    status.phase === 'Declined' &&
    status.reason === PREPARING &&
    status.observedGeneration === metadata.generation
  );
}
