import type { StrongRef } from '../atproto/records.ts';
import type { BidderAnswer } from '../kinds/compute-contract.ts';
import type { Explanation } from '../kinds/fields.ts';
import { MAX_PREPARING_MINUTES, PREPARING } from '../kinds/names.ts';
import type { Issuer } from '../market/workload-identity.ts';

/** A bidder's answer. One that is `considered` carries a bid that our policy allows. */
export interface Answer extends BidderAnswer {
  /** `issuer` is read only for a contract that has secrets. */
  offer?: { bid: StrongRef; free: boolean; issuer?: Issuer };
  /** The longest lifetime of a bidder that we trust, if it was passed over for that alone. */
  longestSeconds?: number;
}

export type Reply = Omit<Answer, 'did'>;

export type Choice =
  | { do: 'wait'; preparing?: Answer }
  | { do: 'accept'; winner: Answer; bid: StrongRef }
  | { do: 'fail'; failure: Explanation };

/**
 * A free bid wins at once. Otherwise the cheapest wins, when no more answers are to come.
 * With no bid at all, a bidder that is preparing is waited for, as long as we are `patient`.
 */
export function choose(answers: readonly Answer[], closed: boolean, patient = true): Choice {
  const offers = answers.filter(({ verdict }) => verdict === 'considered');
  const [cheapest] = closed ? offers.toSorted((a, b) => (a.cost ?? 0) - (b.cost ?? 0)) : [];
  const winner = offers.find(({ offer }) => offer?.free) ?? cheapest;
  if (winner?.offer) return { do: 'accept', winner, bid: winner.offer.bid };
  const preparing = patient && answers.find(({ reason }) => reason === PREPARING);
  if (preparing) return { do: 'wait', preparing };
  return closed ? { do: 'fail', failure: explain(answers) } : { do: 'wait' };
}

const NOBODY = {
  reason: 'NoBidders',
  summary: 'no bidder is online',
  next: 'See who sells with "tender bidders". In the local market, start one with: tender up --bidders 1',
};

/** By the reason that a bidder gave, with the nearest miss first. */
const FAILURES: Record<string, { reason?: string; summary: string; next?: string }> = {
  [PREPARING]: {
    summary: `no bidder was ready within ${MAX_PREPARING_MINUTES} minutes`,
    next: 'Try again later, or rent from another bidder.',
  },
  Full: {
    summary: 'every bidder that could serve this is full',
    next: 'Release a machine (see: tender get contracts), ask for a smaller one, or try again later.',
  },
  OverCap: {
    summary: 'you hold all that a bidder allows one renter',
    next: 'Release a machine (see: tender get contracts), ask for less with --cpus or --mem, or rent from another bidder.',
  },
  TooLong: { summary: 'no bidder sells a machine for this long' },
  Busy: { summary: 'every bidder that could serve this is busy', next: 'Try again later.' },
  ClockSkew: { summary: 'the clocks differ too much to trade' },
  HostUnfit: { summary: 'no bidder can start a guest', next: 'On its host, run: tender doctor' },
  Untrusted: {
    summary: 'no bidder is trusted in both directions',
    next: 'Change the policy, or rent from another bidder.',
  },
  TrustUnknown: {
    summary: 'trust could not be checked',
    next: 'Try again. To check trust without renting: tender bidders',
  },
  OperatorOnly: { summary: 'no bidder will rent to you' },
  TooSmall: { summary: 'no bidder has a machine this small' },
  TooLarge: {
    summary: 'no bidder has a machine this large',
    next: 'Ask for less with --cpus, --mem or --disk.',
  },
};

const LAST_RESORTS: typeof FAILURES = {
  NoBid: {
    summary: 'no bid came in time',
    next: "Try again, or raise the Requester's bidWindowSeconds. A bidder that does not trust you may stay silent. See: tender bidders",
  },
  Denied: {
    summary: 'every bidder that is online is on the deny list',
    next: 'Take one off --deny, or add another bidder.',
  },
  Offline: NOBODY,
};

function explain(answers: readonly Answer[]): Explanation {
  const [known, last] = [Object.keys(FAILURES), Object.keys(LAST_RESORTS)];
  const rank = ({ reason = '' }: Answer) =>
    known.includes(reason) ? known.indexOf(reason) : known.length + 1 + last.indexOf(reason);
  const [nearest] = answers.toSorted((a, b) => rank(a) - rank(b));
  if (!nearest) return { reason: NOBODY.reason, message: NOBODY.summary, next: NOBODY.next };

  const code = nearest.reason ?? 'Declined';
  const general = new Map(Object.entries({ ...FAILURES, ...LAST_RESORTS })).get(code);
  const { reason = code, summary, next } = general ?? { summary: 'no bidder will serve this' };
  const others = answers.length > 1 ? ` (${answers.length} bidders were considered)` : '';
  return {
    reason,
    message: `${summary}: ${nearest.did} ${nearest.message}${others}`,
    next: nearest.next ?? next ?? 'Change the request, or rent from another bidder.',
  };
}
