import type { StrongRef } from '../atproto/records.ts';
import { MINUTE, SECOND, timestamp } from '../host/clock.ts';
import { hasReason, messageOf } from '../host/errors.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import type { Explanation } from '../kinds/fields.ts';
import { describeEnding, MAX_SANDBOX_SECONDS } from '../kinds/sandbox.ts';
import { findEvent, publishEvent, TUNNEL_TAG } from '../market/events.ts';
import { NSID } from '../market/nsid.ts';
import type { Party } from '../market/party.ts';
import { authorOf, invalid, refOf } from '../market/refs.ts';
import { submitEvent } from '../market/submit.ts';
import { IROH_SCHEME, ticketIn } from '../net/iroh/ticket.ts';
import type { Bidders } from './bidders.ts';
import type { Bundles } from './bundles.ts';
import type { RequesterOptions } from './context.ts';
import { heldUntil } from './extending.ts';
import { lackOfSecrets } from './guest-secrets.ts';
import { known, type Outcome, patience, waitingSince } from './outcome.ts';
import { advanced, explained, releasing, terminated } from './transitions.ts';

/** The bidder calls when a machine ends. This look at its repo is for when that call is lost. */
const HELD_CHECK_INTERVAL = 5 * MINUTE;

/** What a bidder gets, beyond a program's own time, to publish its result. */
const RESULT_MARGIN = 30 * SECOND;

const HELD = { reason: 'Held', message: 'the machine is ready' };

export function booting({ spec }: ComputeContract, bidder: string): Explanation {
  const what = spec.computeKind === 'deno' ? 'the program' : 'the guest and run its user data';
  return { reason: 'Booting', message: `waiting for ${bidder} to start ${what}` };
}

/** Resolves to whether the bidder was called. If not, it finds the request in a stream, or in our repo. */
export async function requestEnd(
  party: Party,
  bidders: Bidders,
  receipt: StrongRef,
  onPublished?: () => void,
): Promise<boolean> {
  const { envelope } = await publishEvent(party, {
    receipt,
    payload: { $type: NSID.delete, reason: 'released' },
  });
  onPublished?.();
  const { byCall } = await bidders.routeTo(authorOf(receipt));
  if (byCall) await bidders.call(authorOf(receipt), (bidder) => submitEvent(party, bidder, envelope));
  return byCall;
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
    if (status.phase !== 'Held') return this.#awaitReadiness(contract);
    const ended = await this.#findEnd(contract);
    return ended ?? this.#held(status);
  }

  async release(contract: ComputeContract): Promise<Outcome> {
    const { party, runtime } = this.#options;
    const { receipt, winner } = known(contract, 'receipt', 'winner');
    let { status } = contract;
    const onPublished = () => {
      const publishedAt = status.release?.publishedAt ?? timestamp(runtime.clock.now());
      status = { ...status, release: status.release && { ...status.release, publishedAt } };
    };
    let doubt: unknown;
    // Not being able to tell whether it has ended is no reason to let it run.
    const ended = await this.#findEnd(contract).catch((error: unknown) => void (doubt = error));
    if (ended) return ended;
    const waiting = await requestEnd(party, this.#bidders, receipt, onPublished).then(
      (wasCalled) => ({
        reason: 'AwaitingTermination',
        message: `waiting for ${winner.did} to ${wasCalled ? '' : 'find the release in a stream, and '}sign that the machine is gone`,
        next: wasCalled
          ? undefined
          : 'If this lasts, the bidder is away or cut off. It ends the machine as soon as it is back.',
      }),
      (error: unknown) => ({
        reason: 'BidderUnreachable',
        message: `${winner.did} has not been told of the release yet: ${messageOf(error)}`,
        next: 'Bring the bidder back if it is yours. The release is retried until it is confirmed.',
        ...(hasReason(error, 'SignInExpired', 'SignedOut', 'RateLimited') && {
          reason: error.reason,
          next: error.next,
        }),
      }),
    );
    // The next pass tells of the doubt, once it is stored that the release is out.
    if (doubt && status.release?.publishedAt === contract.status.release?.publishedAt) throw doubt;
    return { status: explained(status, waiting), after: doubt ? 0 : patience(status, runtime.clock.now()) };
  }

  async #awaitReadiness(contract: ComputeContract): Promise<Outcome> {
    try {
      return await (contract.spec.computeKind === 'deno'
        ? this.#awaitResult(contract)
        : this.#awaitGuest(contract));
    } catch (error) {
      if (!hasReason(error, 'InvalidRecord')) throw error;
      const next = `Rent again with --deny ${known(contract, 'winner').winner.did}`;
      const failure = { reason: 'InvalidEvent', message: error.message, next };
      return { status: releasing(contract.status, this.#options.runtime.clock.now(), failure) };
    }
  }

  async #awaitResult(contract: ComputeContract): Promise<Outcome> {
    const { party, runtime } = this.#options;
    const { status, spec } = contract;
    const { receipt, winner, timestamps } = known(contract, 'receipt', 'winner');
    // In this order, so that a result which was published before the end is not missed.
    const ended = await this.#findEnd(contract);
    const [started, result] = await Promise.all([
      findEvent(party, winner.did, receipt, { type: NSID.onNetwork }),
      findEvent(party, winner.did, receipt, { type: NSID.sandbox }),
    ]);
    const now = runtime.clock.now();
    if (result) {
      const { exitCode, timedOut, stoppedBy, stdout = '', stderr = '' } = result.payload.value;
      const sandbox = { exitCode, timedOut, stoppedBy, stdout, stderr };
      const held = this.#held(advanced({ ...status, phase: 'Held' }, 'network', { sandbox }, now, HELD));
      return ended ? { ...held, after: 0 } : held;
    }
    if (ended) return ended;

    // Another implementation would not know of a shorter time limit.
    const running = started ? MAX_SANDBOX_SECONDS * SECOND + RESULT_MARGIN : 0;
    const left =
      waitingSince(this.#options, timestamps.receipt) + spec.vmReadyTimeoutSec * SECOND + running - now;
    const waiting = started
      ? { reason: 'Running', message: 'the program is running' }
      : booting(contract, winner.did);
    if (left > 0) return { status: explained(status, waiting), after: Math.min(left, patience(status, now)) };
    const failure = started
      ? { reason: 'NoResult', message: `${winner.did} started the program, and published no result` }
      : { reason: 'BootTimeout', message: `the program was not started within ${spec.vmReadyTimeoutSec} s` };
    return { status: releasing(status, now, { ...failure, next: `Run it again with --deny ${winner.did}` }) };
  }

  async #awaitGuest(contract: ComputeContract): Promise<Outcome> {
    const { party, runtime } = this.#options;
    const { status, spec } = contract;
    const { receipt, winner, timestamps } = known(contract, 'receipt', 'winner');
    const [ended, hostKeys, { tunnel, vmAddress }] = await Promise.all([
      this.#findEnd(contract),
      findEvent(party, winner.did, receipt, { type: NSID.hostKeys }),
      this.#findAddresses(winner.did, receipt),
    ]);
    const now = runtime.clock.now();
    const { address, kind = 'https', warnings } = tunnel?.payload.value ?? {};
    const isReachable = address || vmAddress;
    const lack = lackOfSecrets(contract, warnings);
    if (ended) {
      // That is how a guest gives up on its secrets.
      const gaveUp = lack && ended.status.contract?.termination?.reason === 'guest_poweroff';
      return gaveUp ? { status: explained({ ...ended.status, failure: lack }, lack) } : ended;
    }
    if (lack && (isReachable || status.secretsError)) return { status: releasing(status, now, lack) };
    if (hostKeys && isReachable) {
      const keys = hostKeys.payload.value.keys.map(({ type, publicKey }) => ({ type, publicKey }));
      const networks = address ? [{ tag: TUNNEL_TAG, kind, address }] : undefined;
      const facts = { hostKeys: { keys }, networks, vmAddress, warnings };
      return this.#held(advanced({ ...status, phase: 'Held' }, 'network', facts, now, HELD));
    }
    const left = waitingSince(this.#options, timestamps.receipt) + spec.vmReadyTimeoutSec * SECOND - now;
    if (left > 0) {
      const { problem = booting(contract, winner.did) } = lack ? await this.#bundles.read(contract) : {};
      return { status: explained(status, problem), after: Math.min(left, patience(status, now)) };
    }
    const message = `the guest was not ready within ${spec.vmReadyTimeoutSec} s`;
    const next = 'If its user data needs longer, raise --ready-timeout (vmReadyTimeoutSec).';
    const failure = lack
      ? { ...lack, message: `${message}, and had not fetched its secrets` }
      : { reason: 'BootTimeout', message, next };
    return { status: releasing(status, now, failure) };
  }

  async #findAddresses(bidder: string, receipt: StrongRef) {
    const { party, iroh } = this.#options;
    // In this order, since a tunnel is published no later than a ticket.
    const untagged = iroh && (await findEvent(party, bidder, receipt, { type: NSID.onNetwork }));
    const tunnel = await findEvent(party, bidder, receipt, { type: NSID.onNetwork, tag: TUNNEL_TAG });
    const ticket = ticketIn(untagged?.payload.value.address ?? '');
    // No other untagged address can follow it.
    if (untagged && !ticket && !tunnel) throw invalid(untagged.payload, 'holds no iroh ticket');
    return { tunnel, vmAddress: ticket && IROH_SCHEME + ticket };
  }

  #held(status: ComputeContract['status']): Outcome {
    const left = heldUntil(status) - this.#options.runtime.clock.now();
    const { sandbox } = status.contract ?? {};
    const held = sandbox ? { ...HELD, message: describeEnding(sandbox) } : HELD;
    if (left > 0)
      return { status: explained(status, held), after: Math.min(HELD_CHECK_INTERVAL, left + SECOND) };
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
