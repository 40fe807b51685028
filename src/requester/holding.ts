import type { StrongRef } from '../atproto/records.ts';
import { MINUTE, SECOND } from '../host/clock.ts';
import { hasReason, messageOf } from '../host/errors.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import type { Explanation } from '../kinds/fields.ts';
import { findEvent, publishEvent, TUNNEL_TAG } from '../market/events.ts';
import { NSID } from '../market/nsid.ts';
import type { Party } from '../market/party.ts';
import { authorOf, refOf } from '../market/refs.ts';
import { submitEvent } from '../market/submit.ts';
import type { Bidders } from './bidders.ts';
import type { Bundles } from './bundles.ts';
import type { RequesterOptions } from './context.ts';
import { lackOfSecrets } from './guest-secrets.ts';
import { known, type Outcome, patience } from './outcome.ts';
import { advanced, explained, releasing, terminated } from './transitions.ts';

/** The bidder calls when a machine ends. This look at its repo is for when that call is lost. */
const HELD_CHECK_INTERVAL = 5 * MINUTE;

const HELD = { reason: 'Held', message: 'the machine is ready' };

export function booting(bidder: string): Explanation {
  return { reason: 'Booting', message: `waiting for ${bidder} to start the guest and run its user data` };
}

export async function requestEnd(party: Party, bidders: Bidders, receipt: StrongRef): Promise<void> {
  const { envelope } = await publishEvent(party, {
    receipt,
    payload: { $type: NSID.delete, reason: 'released' },
  });
  await bidders.call(authorOf(receipt), (bidder) => submitEvent(party, bidder, envelope));
}

/** A contract that has its receipt: the guest's boot, its life, and its release. */
export class Holding {
  readonly #options: RequesterOptions;
  readonly #bidders: Bidders;
  readonly #bundles: Bundles;

  constructor(options: RequesterOptions, bidders: Bidders, bundles: Bundles) {
    this.#options = options;
    this.#bidders = bidders;
    this.#bundles = bundles;
  }

  async watch(contract: ComputeContract): Promise<Outcome> {
    const { status } = contract;
    if (status.phase !== 'Held') return this.#awaitGuest(contract);
    const ended = await this.#findEnd(contract);
    return ended ?? this.#held(status);
  }

  async release(contract: ComputeContract): Promise<Outcome> {
    const { party, runtime } = this.#options;
    const { receipt, winner } = known(contract, 'receipt', 'winner');
    const ended = await this.#findEnd(contract).catch(async (error: unknown) => {
      // Not being able to tell whether it has ended is no reason to let it run.
      await requestEnd(party, this.#bidders, receipt).catch(() => {});
      throw error;
    });
    if (ended) return ended;
    const waiting = await requestEnd(party, this.#bidders, receipt).then(
      () => ({
        reason: 'AwaitingTermination',
        message: `waiting for ${winner.did} to sign that the machine is gone`,
      }),
      (error: unknown) => ({
        reason: 'BidderUnreachable',
        message: `${winner.did} has not been told of the release yet: ${messageOf(error)}`,
        next: 'Bring the bidder back if it is yours. The release is retried until it is confirmed.',
      }),
    );
    return {
      status: explained(contract.status, waiting),
      after: patience(contract.status, runtime.clock.now()),
    };
  }

  async #awaitGuest(contract: ComputeContract): Promise<Outcome> {
    const { party, runtime } = this.#options;
    const { status, spec } = contract;
    const { receipt, winner, timestamps } = known(contract, 'receipt', 'winner');
    const found = await Promise.all([
      this.#findEnd(contract),
      findEvent(party, winner.did, receipt, { type: NSID.hostKeys }),
      findEvent(party, winner.did, receipt, { type: NSID.onNetwork, tag: TUNNEL_TAG }),
    ]).catch((error: unknown) => (hasReason(error, 'InvalidRecord') ? error : Promise.reject(error)));
    const now = runtime.clock.now();
    const avoid = `Rent again with --deny ${winner.did}`;
    if (found instanceof Error) {
      return {
        status: releasing(status, now, { reason: 'InvalidEvent', message: found.message, next: avoid }),
      };
    }

    const [ended, hostKeys, network] = found;
    const { address, kind = 'https', warnings } = network?.payload.value ?? {};
    const lack = lackOfSecrets(contract, warnings);
    if (ended) {
      // That is how a guest gives up on its secrets.
      const gaveUp = lack && ended.status.contract?.termination?.reason === 'guest_poweroff';
      return gaveUp ? { status: explained({ ...ended.status, failure: lack }, lack) } : ended;
    }
    if (lack && (address || status.secretsError)) return { status: releasing(status, now, lack) };
    if (hostKeys && address) {
      const keys = hostKeys.payload.value.keys.map(({ type, publicKey }) => ({ type, publicKey }));
      const facts = { hostKeys: { keys }, networks: [{ tag: TUNNEL_TAG, kind, address }], warnings };
      return this.#held(advanced({ ...status, phase: 'Held' }, 'network', facts, now, HELD));
    }
    const left = Date.parse(timestamps.receipt ?? '') + spec.vmReadyTimeoutSec * SECOND - now;
    if (left > 0) {
      const { problem = booting(winner.did) } = lack ? await this.#bundles.read(contract) : {};
      return { status: explained(status, problem), after: Math.min(left, patience(status, now)) };
    }
    const message = `the guest was not ready within ${spec.vmReadyTimeoutSec} s`;
    const next = 'If its user data needs longer, raise --ready-timeout (vmReadyTimeoutSec).';
    const failure = lack
      ? { ...lack, message: `${message}, and had not fetched its secrets` }
      : { reason: 'BootTimeout', message, next };
    return { status: releasing(status, now, failure) };
  }

  #held(status: ComputeContract['status']): Outcome {
    const left = Date.parse(status.expiresAt ?? '') - this.#options.runtime.clock.now();
    if (left > 0)
      return { status: explained(status, HELD), after: Math.min(HELD_CHECK_INTERVAL, left + SECOND) };
    // The bidder should have ended it. Asking makes sure, and shows why if it cannot be reached.
    return { status: releasing(status, this.#options.runtime.clock.now()) };
  }

  async #findEnd(contract: ComputeContract): Promise<Outcome | undefined> {
    const { party, runtime } = this.#options;
    const { receipt, winner } = known(contract, 'receipt', 'winner');
    const event = await findEvent(party, winner.did, receipt, { type: NSID.terminated });
    if (!event) return undefined;
    const { reason, observedAt } = event.payload.value;
    const termination = { reason: reason.slice(0, 100), observedAt, event: refOf(event.envelope) };
    return { status: terminated(contract.status, termination, runtime.clock.now(), contract.metadata.name) };
  }
}
