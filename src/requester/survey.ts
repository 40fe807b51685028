import { listReposByCollection } from '../atproto/repos.ts';
import { messageOf } from '../host/errors.ts';
import type { Survey, SurveyedBidder, Trust } from '../kinds/survey.ts';
import { NSID } from '../market/nsid.ts';
import { judgeListing, readListing } from '../market/offering.ts';
import type { Party } from '../market/party.ts';
import { evaluate, type Policy } from '../market/policies.ts';
import { howToVouch, vouchedFor } from '../market/vouch.ts';
import { ANY_SIZE, MAX_BIDDERS } from './bidders.ts';

/** A contract's unless it names another. No record tells a bidder's policy, so it is our guess at that too. */
const DEFAULT_POLICY: Policy = { name: 'tangled-vouch' };

export interface SurveyOptions {
  party: Party;
  bidderDids: string[];
  relayUrls: string[];
  /** The bidders of this daemon, by DID. `as` names one to `tender vouch`. */
  own: Map<string, { name: string; as?: string; policy: Policy }>;
}

/** Everyone whom a request would be put to, and what would come of it. What cannot be read is said, and not thrown. */
export async function survey(options: SurveyOptions): Promise<Survey> {
  const { party, own } = options;
  const { sources, warnings } = await candidates(options);
  if (sources.size > MAX_BIDDERS)
    warnings.push(`only ${MAX_BIDDERS} of ${sources.size} bidders are shown, and no request goes to more`);

  const items = [...sources].slice(0, MAX_BIDDERS).map(async ([did, from]): Promise<SurveyedBidder> => {
    const { name, as, policy = DEFAULT_POLICY } = own.get(did) ?? {};
    const [listing, trusted, trusting] = await Promise.all([
      describeListing(party, did, from.has('configured')),
      trustOf(party, DEFAULT_POLICY, party.did, did),
      trustOf(party, policy, did, party.did, as),
    ]);
    return { did, name, sources: [...from], ...listing, trusted, trusting };
  });
  return { items: await Promise.all(items), warnings };
}

async function candidates({ party, bidderDids, relayUrls }: SurveyOptions) {
  const warnings: string[] = [];
  const orNone = (what: string, dids: Promise<string[]>) =>
    dids.catch((error: unknown) => {
      warnings.push(`cannot read ${what}: ${messageOf(error)}`);
      return [];
    });
  const [vouched, ...relayed] = await Promise.all([
    orNone('your vouches', vouchedFor(party)),
    ...relayUrls.map((url) =>
      orNone(`the relay ${url}`, listReposByCollection(party.http, url, NSID.offering)),
    ),
  ]);
  const sources = new Map<string, Set<SurveyedBidder['sources'][number]>>();
  for (const [source, dids] of [
    ['configured', bidderDids],
    ['vouch', vouched],
    ['relay', relayed.flat()],
  ] as const) {
    for (const did of dids) sources.set(did, (sources.get(did) ?? new Set()).add(source));
  }
  return { sources, warnings };
}

async function describeListing(
  party: Party,
  did: string,
  named: boolean,
): Promise<Pick<SurveyedBidder, 'online' | 'message' | 'heartbeatAt' | 'offering'>> {
  try {
    const listing = await readListing(party, did);
    const judged = judgeListing(listing, { vm: ANY_SIZE, now: party.clock.now() });
    const online = judged.usable || judged.code !== 'Offline';
    const isAsked = judgeListing(listing, { vm: ANY_SIZE, now: party.clock.now(), named }).usable;
    const { maxCpus, maxMem, maxDisk, isolation, flavors, backends } = listing.offering ?? {};
    return {
      online,
      message: judged.usable
        ? undefined
        : judged.reason + (isAsked ? ', but is configured and so is asked' : ''),
      heartbeatAt: listing.heartbeat?.createdAt,
      offering: listing.offering && { maxCpus, maxMem, maxDisk, isolation, flavors, backends },
    };
  } catch (error) {
    return { message: `cannot be read: ${messageOf(error)}` };
  }
}

async function trustOf(
  party: Party,
  policy: Policy,
  ours: string,
  theirs: string,
  as?: string,
): Promise<Trust> {
  const verdict = await evaluate(party, [policy], {
    ours,
    theirs,
    terms: NSID.freeTerms,
    cpus: ANY_SIZE.cpus,
  });
  if (verdict.allowed) return { policy: policy.name, holds: true };
  const { reason, failure, missingVouches = [] } = verdict;
  if (failure) return { policy: policy.name, message: `${reason} (${failure})` };
  return {
    policy: policy.name,
    holds: false,
    message: reason,
    next: howToVouch(missingVouches, party.did, as),
  };
}
