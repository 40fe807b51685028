import { messageOf } from '../host/errors.ts';
import type { Bid } from '../kinds/bid.ts';
import type { Finding } from '../machines/driver.ts';
import { attachedPolicies } from '../market/attached-policies.ts';
import { NSID } from '../market/nsid.ts';
import { configuredPolicy, evaluate } from '../market/policies.ts';
import { readRfp } from '../market/rfp.ts';
import type { Capacity } from './capacity.ts';
import type { BidderOptions } from './context.ts';
import { requestedSize, type Situation } from './verdict.ts';

/** Gathers what `objection` decides by. */
export class Inquiry {
  readonly #options: BidderOptions;
  readonly #capacity: Capacity;
  #findings: Promise<Finding[]>;

  constructor(options: BidderOptions, capacity: Capacity) {
    this.#options = options;
    this.#capacity = capacity;
    this.#findings = this.#probe();
  }

  /** Throws `InvalidRecord` if the request is no good, and anything else if it cannot be read for now. */
  async situationOf({ metadata, spec }: Bid): Promise<Situation> {
    const { party, object: bidder, machines, runtime } = this.#options;
    const { rfp, vm } = await readRfp(party, spec.rfp);
    const policies = [configuredPolicy(bidder.spec), ...(await attachedPolicies(party, rfp))];
    const requester = spec.requesterDid;
    const { cpus } = requestedSize(vm.value);
    const policy = await evaluate(party, policies, {
      ours: [party.did],
      theirs: [requester],
      terms: NSID.freeTerms,
      cpus,
    });
    return {
      bidder,
      name: metadata.name,
      requester,
      vm: vm.value,
      policy,
      sharesKernel: machines.driver.sharesKernel,
      flavors: machines.driver.flavors,
      hostFault: policy.allowed ? await this.#hostFault() : undefined,
      capacity: this.#capacity,
      now: runtime.clock.now(),
    };
  }

  /** A host that failed is probed again each time, so that mending it needs no restart. */
  async #hostFault(): Promise<Finding | undefined> {
    const fault = async () => (await this.#findings).find(({ status }) => status === 'failed');
    if (!(await fault())) return undefined;
    this.#findings = this.#probe();
    return fault();
  }

  #probe(): Promise<Finding[]> {
    return this.#options.machines.driver.check().catch((error: unknown) => {
      this.#options.runtime.log.warn({ error: messageOf(error) }, 'host probe failed');
      return [{ name: 'probe', status: 'failed', detail: 'its host could not be probed' }];
    });
  }
}
