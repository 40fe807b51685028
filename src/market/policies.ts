import { NSID } from './nsid.ts';
import type { Party } from './party.ts';
import { vouchesFor } from './vouch.ts';

export interface Policy {
  /** With or without `requester-` or `bidder-` in front. */
  name: string;
  args?: Record<string, string>;
}

/** A party's DID, then those of whoever operates it. */
export type Side = readonly [string, ...string[]];

/** What a policy judges. */
export interface Deal {
  ours: Side;
  theirs: Side;
  /** The collection of the bid's terms. */
  terms: string;
  cpus: number;
}

interface Objection {
  reason: string;
  /** The vouch that would lift the objection. */
  missingVouch?: { voucher: string; subject: string };
}

export type Verdict = { allowed: true } | ({ allowed: false; policy: string } & Objection);

type Check = (party: Party, deal: Deal, args: Record<string, string>) => Promise<Objection | undefined>;

const checks: Record<string, Check> = {
  open: async () => undefined,

  'only-me': async (_, deal) =>
    isOneSide(deal) ? undefined : { reason: `${deal.ours[0]} deals only with its own operator` },

  'tangled-vouch': async (party, deal) =>
    isOneSide(deal) ? undefined : needVouch(party, deal.ours, deal.theirs),

  async mutuals(party, deal) {
    if (isOneSide(deal)) return undefined;
    const { ours, theirs } = deal;
    const [outward, inward] = await Promise.all([
      needVouch(party, ours, theirs),
      needVouch(party, theirs, ours),
    ]);
    return outward && inward
      ? { ...outward, reason: `${outward.reason}, nor the other way round` }
      : (outward ?? inward);
  },

  async 'bid-payload'(_, { terms }, { allowedPayloadNsids = NSID.freeTerms }) {
    // Lists come both as JSON and with commas.
    const allowed = allowedPayloadNsids.split(/[^\w.-]+/);
    return allowed.includes(terms) ? undefined : { reason: `terms of type ${terms} are not allowed` };
  },

  async 'under-4-cpus'(_, { cpus }, { maxCpus = '4' }) {
    const limit = Number(maxCpus);
    return cpus <= limit ? undefined : { reason: `${cpus} CPUs is over the limit of ${limit}` };
  },
};

const POLICY_NAMES = Object.keys(checks);

/** The policy that an object's spec names. Checks take their arguments as text. */
export function configuredPolicy({
  policy,
  policyArgs = '{}',
}: {
  policy: string;
  policyArgs?: string;
}): Policy {
  const args = Object.entries(JSON.parse(policyArgs) as object).map(([name, value]) => [name, String(value)]);
  return { name: policy, args: Object.fromEntries(args) as Record<string, string> };
}

/** Runs the policies in order, and the first to object decides. Throws if a vouch that matters cannot be read. */
export async function evaluate(party: Party, policies: readonly Policy[], deal: Deal): Promise<Verdict> {
  for (const { name, args = {} } of policies) {
    const policy = name.replace(/^(requester|bidder)-/, '');
    const check = POLICY_NAMES.includes(policy) ? checks[policy] : undefined;
    const objection = check
      ? await check(party, deal, args)
      : { reason: `the policy "${name}" is not one that Tender knows` };
    if (objection) return { allowed: false, policy, ...objection };
  }
  return { allowed: true };
}

function isOneSide({ ours, theirs }: Deal): boolean {
  return theirs.some((did) => ours.includes(did));
}

async function needVouch(party: Party, from: Side, to: Side): Promise<Objection | undefined> {
  const answers = await Promise.allSettled(
    from.flatMap((voucher) => to.map((subject) => vouchesFor(party, voucher, subject))),
  );
  if (answers.some((answer) => answer.status === 'fulfilled' && answer.value)) return undefined;
  const failure = answers.find((answer) => answer.status === 'rejected');
  if (failure) throw failure.reason;
  const [[voucher], [subject]] = [from, to];
  return { reason: `${voucher} has not vouched for ${subject}`, missingVouch: { voucher, subject } };
}
