import { SECOND } from '../host/clock.ts';
import { messageOf } from '../host/errors.ts';
import { readerOf } from './association-reader.ts';
import { NSID } from './nsid.ts';
import type { Party } from './party.ts';
import { Sides } from './policies-sides.ts';
import type { Vouch } from './vouch.ts';

const TIME_LIMIT = 30 * SECOND;

export interface Policy {
  /** With or without `requester-` or `bidder-` in front. */
  name: string;
  args?: Record<string, string>;
}

/** What a policy judges. */
export interface Deal {
  /** The DID for which the policy decides. */
  ours: string;
  theirs: string;
  /** The collection of the bid's terms. */
  terms: string;
  cpus: number;
  /** Asks for the operators of `theirs`, from the same reading that trust rests on, so that none can be hidden in between. */
  withOperators?: boolean;
}

interface Objection {
  reason: string;
  /** The vouches that would lift the objection. */
  missingVouches?: Vouch[];
  /** Set if a lookup failed or time ran out. It can tell of our network, so unlike `reason` it is not for peers. */
  failure?: string;
}

export type Verdict =
  | { allowed: true; operators?: string[] }
  | ({ allowed: false; policy: string } & Objection);

type Check = (sides: Sides, deal: Deal, args: Record<string, string>) => Promise<Objection | undefined>;

const checks: Record<string, Check> = {
  open: async () => undefined,

  'only-me': async (sides, { ours, theirs }) =>
    (await sides.areOne(ours, theirs)) ? undefined : { reason: `${ours} deals only with its own operator` },

  'tangled-vouch': (sides, deal) => needVouches(sides, deal, [{ voucher: deal.ours, subject: deal.theirs }]),

  mutuals: (sides, deal) =>
    needVouches(sides, deal, [
      { voucher: deal.ours, subject: deal.theirs },
      { voucher: deal.theirs, subject: deal.ours },
    ]),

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

/** Runs the policies in order, and the first to object decides. A failed lookup denies, and so does taking too long. */
export async function evaluate(party: Party, policies: readonly Policy[], deal: Deal): Promise<Verdict> {
  const over = new AbortController();
  const sides = new Sides(readerOf(party, over.signal), party.clock.now());
  let cancel: (() => void) | undefined;
  const late = new Promise<Objection>((resolve) => {
    const reason = `its lookups took over ${TIME_LIMIT / SECOND} s`;
    cancel = party.clock.after(TIME_LIMIT, () => resolve({ reason, failure: 'timed out' }));
  });
  try {
    for (const { name, args = {} } of policies) {
      const policy = name.replace(/^(requester|bidder)-/, '');
      const check = POLICY_NAMES.includes(policy) ? checks[policy] : undefined;
      const objection = check
        ? await Promise.race([check(sides, deal, args).catch(objectionTo), late])
        : { reason: `the policy "${name}" is not one that Tender knows` };
      if (!objection) continue;
      const caveat =
        sides.truncated && !objection.failure ? ' (there were too many operators to follow)' : '';
      return { allowed: false, policy, ...objection, reason: objection.reason + caveat };
    }
    if (!deal.withOperators) return { allowed: true };
    const side = await Promise.race([sides.members(deal.theirs).catch(objectionTo), late]);
    return Array.isArray(side)
      ? { allowed: true, operators: side.slice(1) }
      : { allowed: false, policy: policies[0]?.name ?? 'open', ...side };
  } finally {
    cancel?.();
    over.abort();
  }
}

function objectionTo(error: unknown): Objection {
  return { reason: messageOf(error), failure: messageOf((error instanceof Error && error.cause) || error) };
}

async function needVouches(
  sides: Sides,
  { ours, theirs }: Deal,
  needed: Vouch[],
): Promise<Objection | undefined> {
  if (ours === theirs) return undefined;
  // Most parties vouch for each other themselves, and then nobody's operators need looking up.
  const indirect = await lacking(needed, ({ voucher, subject }) => sides.vouchesItself(voucher, subject));
  if (indirect.length === 0 || (await sides.areOne(ours, theirs))) return undefined;
  const missingVouches = await lacking(indirect, ({ voucher, subject }) => sides.vouches(voucher, subject));
  const [first, second] = missingVouches;
  if (!first) return undefined;
  const reason = `${first.voucher} has not vouched for ${first.subject}${second ? ', nor the other way round' : ''}`;
  return { reason, missingVouches };
}

async function lacking(vouches: Vouch[], exists: (vouch: Vouch) => Promise<boolean>): Promise<Vouch[]> {
  const found = await Promise.all(vouches.map(exists));
  return vouches.filter((_, index) => !found[index]);
}
