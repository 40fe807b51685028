import { atUri, type StoredRecord } from '../atproto/records.ts';
import type { Cache } from '../control/cache.ts';
import { delay, MINUTE } from '../host/clock.ts';
import { messageOf } from '../host/errors.ts';
import { ComputeContract } from '../kinds/compute-contract.ts';
import { isFinished } from '../kinds/contract-phase.ts';
import { findEvent } from '../market/events.ts';
import { NSID } from '../market/nsid.ts';
import { find } from '../market/read.ts';
import { findReceipt } from '../market/receipt.ts';
import { authorOf, refOf } from '../market/refs.ts';
import { acceptKeyOfGrant, type Grant, revokeGrant } from '../market/workload-identity.ts';
import { LATE_WRITE } from '../market/write.ts';
import type { RequesterOptions } from './context.ts';

/** Longer than any contract waits for its receipt. */
const RECEIPT_WAIT = 10 * MINUTE;

const wantedGrant = (contract: ComputeContract) =>
  isFinished(contract) ? undefined : contract.status.grant?.uri;

/**
 * Removes grants whose write arrived after they were revoked. Another home may share the account, so a grant that no
 * contract here has is removed only if the records show that it has no machine.
 */
export class StrayGrants {
  readonly #options: RequesterOptions;
  readonly #wanting: (uri: string) => ComputeContract[];
  /** When each grant was first seen with no receipt, by its CID. */
  #unanswered = new Map<string, number>();
  #wake = new AbortController();

  constructor(options: RequesterOptions, contracts: Cache<ComputeContract>) {
    this.#options = options;
    this.#wanting = contracts.index(wantedGrant);
  }

  /** Revokes a contract's grant, and has a sweep follow. */
  async revoke(grant: Grant): Promise<void> {
    await revokeGrant(this.#options.party, grant);
    this.#wake.abort();
  }

  async run(signal: AbortSignal): Promise<void> {
    const { clock, log } = this.#options.runtime;
    signal.addEventListener('abort', () => this.#wake.abort());
    while (!signal.aborted) {
      const { signal: woken } = (this.#wake = new AbortController());
      await delay(clock, LATE_WRITE, signal);
      if (signal.aborted) return;
      const isClean = await this.#sweep().catch((error: unknown) =>
        log.debug({ error: messageOf(error) }, 'grants not swept'),
      );
      if (!isClean) await delay(clock, RECEIPT_WAIT / 2, woken);
      else if (!woken.aborted) await new Promise((resolve) => woken.addEventListener('abort', resolve));
    }
  }

  /** Resolves to whether none is left to look at again. */
  async #sweep(): Promise<boolean> {
    const { party, runtime } = this.#options;
    const grants = (await party.repos.list(party.did, NSID.rbac)).filter(acceptKeyOfGrant);
    const unanswered = new Map<string, number>();
    let isClean = true;
    for (const grant of grants.filter(({ uri }) => this.#wanting(uri).length === 0)) {
      const state = await this.#stateOf(grant).catch(() => 'unknown');
      const since = this.#unanswered.get(grant.cid) ?? runtime.clock.now();
      if (state === 'unanswered') unanswered.set(grant.cid, since);
      const isOver =
        state === 'ended' || (state === 'unanswered' && runtime.clock.now() - since >= RECEIPT_WAIT);
      if (!isOver) isClean = false;
      else if (!(await this.#isWanted(grant.uri))) await revokeGrant(party, grant);
    }
    this.#unanswered = unanswered;
    return isClean;
  }

  /** The cache may lag, and has one workspace. The store knows, since a contract stores its grant before it is published. */
  async #isWanted(uri: string): Promise<boolean> {
    const { items } = await this.#options.runtime.store.list(ComputeContract, { mentions: [uri] });
    return items.some((contract) => wantedGrant(contract) === uri);
  }

  async #stateOf(grant: StoredRecord): Promise<'unanswered' | 'running' | 'ended'> {
    const { party } = this.#options;
    const accept = await find(
      party,
      NSID.accept,
      atUri(party.did, NSID.accept, acceptKeyOfGrant(grant) ?? ''),
    );
    const receipt = accept && (await findReceipt(party, authorOf(accept.value.bid), accept));
    if (!receipt) return 'unanswered';
    return (await findEvent(party, authorOf(receipt), refOf(receipt), { type: NSID.terminated }))
      ? 'ended'
      : 'running';
  }
}
