import type { ComputeContract } from '../kinds/compute-contract.ts';
import { NSID } from '../market/nsid.ts';
import type { Party } from '../market/party.ts';
import { configuredPolicy, evaluate, type Verdict } from '../market/policies.ts';
import { howToVouch } from '../market/vouch.ts';
import type { Reply } from './choose.ts';

/** A contract's policy, with its objections put as answers for bidders. */
export class Distrust {
  readonly #party: Party;
  readonly #spec: ComputeContract['spec'];

  constructor(party: Party, { spec }: ComputeContract) {
    this.#party = party;
    this.#spec = spec;
  }

  /** Undefined if the policy allows a deal. The message begins with the bidder's `deed`, such as "has bid". */
  async of(did: string, deed: string, terms: string = NSID.freeTerms): Promise<Reply | undefined> {
    const policy = await this.#evaluate(did, terms);
    if (policy.allowed) return undefined;
    const { missingVouches, failure } = policy;
    if (failure) {
      const message = `${deed}, but the policy ${policy.policy} cannot decide: ${policy.reason} (${failure})`;
      return { verdict: 'policyRejected', reason: 'TrustUnknown', message };
    }
    const lacks = missingVouches?.map(({ subject }) =>
      subject === did ? 'you have not vouched for it' : 'it has not vouched for you',
    );
    return {
      verdict: 'policyRejected',
      reason: 'Untrusted',
      message: `${deed}, but ${lacks?.join(', and ') ?? `the policy ${policy.policy} objects: ${policy.reason}`}`,
      next: missingVouches && howToVouch(missingVouches, this.#party.did),
    };
  }

  /** Adds our own missing vouch to a bidder's refusal, or mending that would only lead to another. */
  async addTo(did: string, reply: Reply): Promise<Reply> {
    const policy = await this.#evaluate(did, NSID.freeTerms);
    const isLacking = !policy.allowed && policy.missingVouches?.some(({ subject }) => subject === did);
    const command = `tender vouch ${did}`;
    if (!isLacking || reply.next?.includes(command)) return reply;
    return {
      ...reply,
      message: `${reply.message}, and you have not vouched for it`,
      next: `If you trust it, run "${command}". ${reply.next ?? ''}`.trim(),
    };
  }

  #evaluate(did: string, terms: string): Promise<Verdict> {
    const deal = { ours: this.#party.did, theirs: did, terms, cpus: this.#spec.cpus };
    return evaluate(this.#party, [configuredPolicy(this.#spec)], deal);
  }
}
