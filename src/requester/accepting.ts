import { XrpcError } from '../atproto/xrpc.ts';
import { MINUTE, SECOND, timestamp } from '../host/clock.ts';
import { hasReason, messageOf } from '../host/errors.ts';
import type { BidderAnswer, ComputeContract } from '../kinds/compute-contract.ts';
import { formerNameOf } from '../kinds/contract-phase.ts';
import { usesCalls } from '../kinds/delivery.ts';
import { publishAccept, withdrawAccept } from '../market/accept.ts';
import { NSID } from '../market/nsid.ts';
import { find } from '../market/read.ts';
import { findReceipt } from '../market/receipt.ts';
import { refOf } from '../market/refs.ts';
import type { Accept } from '../market/shapes.ts';
import { submitAccept } from '../market/submit.ts';
import { acceptUri, receiptUri } from '../market/uris.ts';
import { publishGrant } from '../market/workload-identity.ts';
import { barredBy } from '../market/write.ts';
import type { Bidders, Route } from './bidders.ts';
import type { Bidding } from './bidding.ts';
import type { RequesterOptions } from './context.ts';
import { booting, requestEnd } from './holding.ts';
import { known, type Outcome, patience, waitingSince } from './outcome.ts';
import { leaseGiven } from './renewals.ts';
import { advanced, explained, failed, finished, releasing } from './transitions.ts';

/** How far a bidder's clock may be behind ours when it judges that a request has expired. */
const CLOCK_SKEW = 10 * MINUTE;

/** The answers that say "never". Others, such as 401, may come on a retry of an accept that was taken. */
const REFUSALS = [400, 403, 409, 410, 422];

/** How long Tender's bidder, which answers at once or never, is waited for when it cannot be called. */
const ANSWER_TIME = 20 * SECOND;
/** How long another implementation may still issue a receipt for an accept that it read before it was taken back. */
const LATE_RECEIPT = MINUTE;

/** From the chosen bid to its receipt, or back to the other bids if the winner refuses. */
export class Accepting {
  readonly #options: RequesterOptions;
  readonly #bidders: Bidders;
  readonly #bidding: Bidding;

  constructor(options: RequesterOptions, bidders: Bidders, bidding: Bidding) {
    this.#options = options;
    this.#bidders = bidders;
    this.#bidding = bidding;
  }

  async accept(contract: ComputeContract): Promise<Outcome> {
    const { party, object, runtime, url } = this.#options;
    const { rfp, bid, winner } = known(contract, 'rfp', 'bid', 'winner');
    const contractName = formerNameOf(contract) ?? contract.metadata.name;
    let accept: Accept | undefined;
    try {
      if (contract.status.grant) await publishGrant(party, contract.status.grant);
      // It is also the one host to which a bidder passes on its guest's call for secrets.
      const submitEvent = usesCalls(object.spec) || contract.spec.secretsRef ? url : undefined;
      accept = await publishAccept(party, { contractName, rfp, bid, submitEvent });
    } catch (error) {
      const failure = barredBy(error);
      if (!failure) throw error;
      // An earlier pass may have published it, and then a machine may be starting.
      accept = await find(party, NSID.accept, acceptUri(party.did, contractName, rfp, bid));
      if (!accept) return { status: failed(contract.status, runtime.clock.now(), failure) };
    }
    const waiting = { reason: 'AwaitingReceipt', message: `waiting for the receipt of ${winner.did}` };
    return {
      status: advanced(contract.status, 'accepted', { accept: refOf(accept) }, runtime.clock.now(), waiting),
    };
  }

  async awaitReceipt(contract: ComputeContract): Promise<Outcome> {
    const { party, runtime } = this.#options;
    const { accept, winner } = known(contract, 'accept', 'winner');
    // An accept that was taken back is not announced, whatever has changed since.
    const isWithdrawn = contract.status.contract?.acceptWithdrawnAt !== undefined;
    let route: Route | undefined;
    let problem: unknown;
    try {
      route = await this.#bidders.routeTo(winner.did);
      if (route.byCall && !isWithdrawn)
        await this.#bidders.call(winner.did, (bidder) => submitAccept(party, bidder, accept));
    } catch (error) {
      problem = error;
    }
    const refused = isRefusal(problem) && problem;
    const hopeless = runtime.clock.now() > Date.parse(contract.status.expiresAt ?? '') + CLOCK_SKEW;
    try {
      const receipt = await findReceipt(party, winner.did, accept);
      if (receipt) {
        const status = {
          ...contract.status,
          bids: this.#bidding.answersOf(contract),
          lease: leaseGiven(contract, receipt),
        };
        const waiting = booting(contract, winner.did);
        return {
          status: advanced(status, 'receipt', { receipt: refOf(receipt) }, runtime.clock.now(), waiting),
          after: status.release ? 0 : SECOND,
        };
      }
    } catch (error) {
      if (hasReason(error, 'InvalidRecord')) return this.#disown(contract, error.message, hopeless);
      throw error;
    }
    if (route && (!route.byCall || isWithdrawn) && !hopeless) return this.#awaitUncalled(contract, route);
    if (refused || hopeless) await withdrawAccept(party, accept);
    if (refused) return this.#fallBack(contract, refused);
    return hopeless ? this.#giveUp(contract) : this.#wait(contract, problem);
  }

  /** No refusal can come, so silence is one: the accept is taken back, and a later look finds no receipt. */
  async #awaitUncalled(contract: ComputeContract, { delivery }: Route): Promise<Outcome> {
    const { party, object, runtime } = this.#options;
    const { status } = contract;
    const progress = known(contract, 'accept', 'winner');
    const now = runtime.clock.now();
    // Tender's bidder reads the accept once more after its receipt, and starts no machine if it has gone.
    const isTender = delivery === 'streams' || delivery === 'both';
    const limit = Math.min(object.spec.receiptTimeoutSeconds * SECOND, isTender ? ANSWER_TIME : Infinity);
    const waiting = (message: string, left: number, facts = {}) => ({
      status: explained(
        { ...status, contract: { ...progress, ...facts } },
        { reason: 'AwaitingReceipt', message },
      ),
      after: Math.min(left, patience(status, now)),
    });
    const lastLook = `the accept was taken back, and ${progress.winner.did} may still be issuing its receipt`;

    if (progress.acceptWithdrawnAt) {
      const left = Date.parse(progress.acceptWithdrawnAt) + (isTender ? 0 : LATE_RECEIPT) - now;
      if (left > 0) return waiting(lastLook, left);
      const message = `issued no receipt within ${limit / SECOND} s, and by streams cannot say why: it may have filled up or gone away`;
      return this.#fallBack(contract, { reason: 'NoReceipt', message });
    }
    const left = waitingSince(this.#options, progress.timestamps.accepted) + limit - now;
    if (left > 0 && !status.release)
      return waiting(
        `waiting for ${progress.winner.did} to find the accept in a stream, and issue its receipt`,
        left,
      );
    await withdrawAccept(party, progress.accept);
    return waiting(lastLook, 0, { acceptWithdrawnAt: timestamp(runtime.clock.now()) });
  }

  #fallBack(contract: ComputeContract, { reason, message }: { reason: string; message: string }): Outcome {
    const {
      winner,
      bid: _bid,
      accept: _accept,
      acceptWithdrawnAt: _at,
      ...progress
    } = known(contract, 'winner');
    const earlier = contract.status.bids ?? [];
    const refusal: BidderAnswer = {
      ...earlier.find(({ did }) => did === winner.did),
      did: winner.did,
      verdict: 'refused',
      reason,
      message,
    };
    this.#bidding.roundOf(contract.metadata.name)?.record(refusal);
    const bids = [refusal, ...earlier.filter(({ did }) => did !== winner.did)];
    const waiting = {
      reason: 'AwaitingBids',
      message: `${winner.did} refused the accept, so the next bid is being sought`,
    };
    return {
      status: explained(
        { ...contract.status, grant: undefined, bids, contract: { ...progress, phase: 'rfp_submitted' } },
        waiting,
      ),
    };
  }

  #wait(contract: ComputeContract, problem: unknown): Outcome {
    const { object, runtime } = this.#options;
    const { status } = contract;
    const { winner, timestamps } = known(contract, 'winner');
    const now = runtime.clock.now();
    const seconds = object.spec.receiptTimeoutSeconds;
    const cause = problem ? ` (${messageOf(problem)})` : '';
    if (!status.release && now >= waitingSince(this.#options, timestamps.accepted) + seconds * SECOND) {
      const message = `${winner.did} issued no receipt within ${seconds} s${cause}`;
      return {
        status: releasing(status, now, {
          reason: 'NoReceipt',
          message,
          next: `Rent again with --deny ${winner.did}`,
        }),
      };
    }
    const message = `waiting for ${winner.did} to issue its receipt or refuse${cause}`;
    const next =
      status.release &&
      'Nothing to do: it is asked until it answers or the request expires, since it may yet start a machine.';
    return {
      status: explained(status, { reason: 'AwaitingReceipt', message, next }),
      after: patience(status, now),
    };
  }

  /** There is no receipt, and no bidder issues one for a request that has expired. */
  #giveUp({ status }: ComputeContract): Outcome {
    const now = this.#options.runtime.clock.now();
    const outcome = {
      reason: 'NoReceipt',
      message: 'the request expired with no receipt, so no machine was started',
    };
    return { status: status.release ? finished(status, now, outcome) : failed(status, now, outcome) };
  }

  /** No termination can be verified against a bad receipt, so all that can be done is to ask for the end until it is heard. */
  async #disown(contract: ComputeContract, fault: string, hopeless: boolean): Promise<Outcome> {
    const { party, runtime } = this.#options;
    const { accept, winner } = known(contract, 'accept', 'winner');
    const failure = {
      reason: 'InvalidReceipt',
      message: `the receipt is not valid: ${fault}`,
      next: `Rent again with --deny ${winner.did}`,
    };
    try {
      const receipt = await party.repos.get(receiptUri(winner.did, accept));
      if (receipt) await requestEnd(party, this.#bidders, refOf(receipt));
    } catch (error) {
      if (!hopeless && !isRefusal(error)) {
        const now = runtime.clock.now();
        const status = explained(releasing(contract.status, now, failure), {
          reason: 'BidderUnreachable',
          message: `${failure.message}, and ${winner.did} has not been told to end the machine yet: ${messageOf(error)}`,
          next: 'Nothing to do: it is asked until it answers or the contract expires.',
        });
        return { status, after: patience(status, now) };
      }
    }
    return { status: failed(contract.status, runtime.clock.now(), failure) };
  }
}

function isRefusal(error: unknown): error is XrpcError {
  return error instanceof XrpcError && REFUSALS.includes(error.status);
}
