import { messageOf } from '../host/errors.ts';
import type { Survey, SurveyedBidder, Trust } from '../kinds/survey.ts';
import { NSID } from '../market/nsid.ts';
import { judgeListing } from '../market/offering-fit.ts';
import { readListing } from '../market/offering.ts';
import type { Party } from '../market/party.ts';
import { evaluate, type Policy } from '../market/policies.ts';
import { howToVouch } from '../market/vouch.ts';
import { ANY_SIZE } from './bidders.ts';
import { Discovery, type Lead, MAX_BIDDERS, ranked } from './discovery.ts';
import { DEFAULT_POLICY } from './silence.ts';

export interface SurveyOptions {
  party: Party;
  bidderDids: string[];
  /** Whether the Requester has it. */
  iroh: boolean;
  relayUrls: string[];
  /** The bidders of this daemon, by DID. `as` names one to `tender vouch`. */
  own: Map<string, { name: string; as?: string; policy: Policy }>;
}

/** Everyone whom a request would be put to, and what would come of it. What cannot be read is said, and not thrown. */
export async function survey(options: SurveyOptions): Promise<Survey> {
  const { party, own } = options;
  const { sources, warnings } = await candidates(options);
  if (sources.size > MAX_BIDDERS) warnings.push(`only ${MAX_BIDDERS} of ${sources.size} bidders are shown`);

  const items = [...sources].slice(0, MAX_BIDDERS).map(async ([did, from]): Promise<SurveyedBidder> => {
    const { name, as, policy = DEFAULT_POLICY } = own.get(did) ?? {};
    const [listing, trusted, trusting] = await Promise.all([
      describeListing(options, did, from.includes('configured')),
      trustOf(party, DEFAULT_POLICY, party.did, did),
      trustOf(party, policy, did, party.did, as),
    ]);
    return { did, name, sources: from, ...listing, trusted, trusting };
  });
  return { items: await Promise.all(items), warnings };
}

async function candidates({ party, bidderDids, relayUrls }: SurveyOptions) {
  const warnings: string[] = [];
  const warn = (what: string, error: unknown): Lead[] => {
    warnings.push(`cannot read ${what}: ${messageOf(error)}`);
    return [];
  };
  // A new one, which remembers nothing.
  const discovery = new Discovery(party, relayUrls);
  const near = discovery.near().map(({ what, leads }) => leads.catch((error: unknown) => warn(what, error)));
  const found = await Promise.all([...near, discovery.far(warn)]);
  const configured = bidderDids.map((did): Lead => ({ did, source: 'configured' }));
  return { sources: ranked([...configured, ...found.flat()]), warnings };
}

async function describeListing(
  { party, iroh }: SurveyOptions,
  did: string,
  named: boolean,
): Promise<Pick<SurveyedBidder, 'online' | 'message' | 'heartbeatAt' | 'offering'>> {
  try {
    const listing = await readListing(party, did);
    const judged = judgeListing(listing, { vm: ANY_SIZE, now: party.clock.now(), iroh });
    const online = judged.usable || judged.code !== 'Offline';
    const isAsked = judgeListing(listing, { vm: ANY_SIZE, now: party.clock.now(), iroh, named }).usable;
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
