import { shorten } from '../control/conditions.ts';
import { AGAIN, Controller, type Result, WAIT } from '../control/controller.ts';
import { Retention } from '../control/retention.ts';
import { HOUR, SECOND, timestamp } from '../host/clock.ts';
import { hasReason, messageOf, TenderError } from '../host/errors.ts';
import { Bid } from '../kinds/bid.ts';
import { ComputeVM } from '../kinds/compute-vm.ts';
import { usesCalls } from '../kinds/delivery.ts';
import type { Explanation } from '../kinds/fields.ts';
import { ownedBy } from '../kinds/kind.ts';
import { hasEnded } from '../kinds/machine.ts';
import { GROUP } from '../kinds/names.ts';
import { formatSize } from '../kinds/quantity.ts';
import { publishBid } from '../market/bid.ts';
import { findEvent } from '../market/events.ts';
import { NSID } from '../market/nsid.ts';
import { read } from '../market/read.ts';
import { refOf } from '../market/refs.ts';
import { wifConfig } from '../market/workload-identity.ts';
import { barredBy } from '../market/write.ts';
import { UNARCHIVED } from '../store/store.ts';
import { announceGuest, announceSandbox } from './announce.ts';
import { type BidStep, nextBidStep, nextTrustCheck } from './bid-step.ts';
import { type Capacity, requestedSize } from './capacity.ts';
import { type BidderOptions, selectorOf } from './context.ts';
import { busy, inTurn, STRANGERS_AT_ONCE } from './crowding.ts';
import { deliverBid } from './deliver-bid.ts';
import { readyPlacement, situationOf } from './inquiry.ts';
import type { IrohDoors } from './iroh-doors.ts';
import { saleFields } from './journal.ts';
import type { Leases } from './leases.ts';
import type { Outbox } from './outbox.ts';
import type { Placement } from './placement.ts';
import type { Presence } from './presence.ts';
import { Receipts } from './receipts.ts';
import { guestSecretsPath, orderMachine } from './sale.ts';
import { terminationByLoss, terminationByRelease } from './termination.ts';
import { expiryOf, rentersOf, type Situation, verdictOn } from './verdict.ts';

export const BID_FINALIZER = `bid.${GROUP}/release`;

/** As long as any bid stays open, so that a replayed accept always meets the verdict that it got before. */
const RETENTION = 24 * HOUR;

type Status = Bid['status'];

/** Takes a Bid from the request, through the reservation and the receipt, to the end of its machine. */
export function bidController(
  options: BidderOptions,
  outbox: Outbox,
  capacity: Capacity,
  doors: IrohDoors,
  presence: Presence,
  leases: Leases,
  stopped: AbortSignal,
): { bids: Controller<Bid>; retention: Retention<Bid> } {
  const { runtime, party, object, secrets } = options;
  const { store, clock } = runtime;
  const controller: Controller<Bid> = new Controller(runtime, Bid, {
    name: 'bidder',
    selector: { ...UNARCHIVED, ...selectorOf(object) },
    workers: 2 * STRANGERS_AT_ONCE,
    finalizer: BID_FINALIZER,
    reconcile: (bid) => steps[nextBidStep(bid, clock.now())](bid),
    logFields: saleFields,
  });
  const retention = new Retention(runtime, Bid, controller);
  const receipts = new Receipts(options, controller.cache);

  const steps: Record<BidStep, (bid: Bid) => Promise<Result>> = {
    judge: inTurn(options, unlessBarred('Declined', judge), (bid, why) => finish(bid, 'Declined', why)),

    await: async ({ status }: Bid) => ({ after: Date.parse(status.openUntil ?? '') - clock.now() }),

    lapse: (bid: Bid) => finish(bid, 'Lapsed', { reason: 'Lapsed', message: 'no longer holds its bid open' }),

    reserve: (bid: Bid) =>
      unlessObjected(bid, 'Refused', (situation, placement) => {
        const renters = rentersOf(situation);
        // Nothing is awaited between the check and this, so two accepts cannot both get the last place.
        capacity.reserve(bid.metadata.name, requestedSize(situation.vm), renters);
        const expiresAt = timestamp(expiryOf(situation));
        const operators = renters.length > 1 ? renters.slice(1) : undefined;
        return advance(bid, {
          phase: 'Reserved',
          expiresAt,
          lease: leases.termsFor(situation),
          operators,
          ...placement,
        });
      }),

    fulfil: unlessBarred('Refused', fulfil),

    async tend(bid: Bid) {
      const vm = await store.get(ComputeVM, bid.metadata);
      if (!vm) return end(bid);
      if (vm.metadata.deletionTimestamp || vm.spec.release) return WAIT;
      if (hasEnded(vm.status)) {
        // The ComputeVM is about to go, and what it knows of the cause with it.
        await controller.setStatus(bid, {
          ...bid.status,
          reason: vm.status.phase,
          message: vm.status.message,
        });
        await store.delete(ComputeVM, vm.metadata, { uid: vm.metadata.uid });
        return WAIT;
      }
      const release = releaseOf(bid);
      if (release) {
        await store.patch(ComputeVM, vm.metadata, { spec: { release } }, { manager: controller.manager });
        return WAIT;
      }
      // Before the requester hears of the result, so that it can run the next program at once.
      if (vm.status.result) capacity.free(bid.metadata.name);
      await (vm.spec.sandbox ? announceSandbox(outbox, vm) : announceGuest(options, outbox, doors, vm));
      return leases.tend(controller, bid, vm);
    },

    async retire(bid: Bid) {
      const { receipt, finishedAt } = bid.status;
      // Those that were never accepted are counted in the cache, which bounds them.
      const archive = bid.spec.accept !== undefined;
      if (!bid.metadata.deletionTimestamp)
        return retention.keep(bid, finishedAt ?? bid.spec.askedAt, RETENTION, { archive });
      capacity.free(bid.metadata.name);
      // Its messages go with it, and the requester's release rests on this one.
      const termination = receipt && (await outbox.find(receipt, NSID.terminated));
      if (termination && !termination.status.acked) return WAIT;
    },
  };

  function judge(asked: Bid): Promise<Result> {
    return unlessObjected(asked, 'Declined', async (situation) => {
      const bid = named(asked, situation);
      const placement = await readyPlacement(options, situation);
      if ('reason' in placement) return finish(bid, 'Declined', placement);
      const excess =
        situation.requester !== object.spec.operator &&
        (await party.gate.admit('offers', situation.requester).catch(messageOf));
      if (excess) return finish(bid, 'Declined', busy(`made ${excess}`));
      const config = wifConfig(party.did, options.issuer);
      const offer = await presence.noting(
        publishBid(party, {
          rfp: bid.spec.rfp,
          config,
          submitAccept: usesCalls(object.spec) ? options.url : undefined,
        }),
      );
      const { cpus, mem, disk } = requestedSize(situation.vm);
      const offered = await controller.setStatus(bid, {
        phase: 'Offered',
        contractName: bid.status.contractName,
        ...placement,
        vm: { cpus, mem: formatSize(mem), disk: formatSize(disk) },
        bid: refOf(offer),
        openUntil: timestamp(Date.parse(offer.value.createdAt ?? '') + object.spec.bidTtlSeconds * SECOND),
      });
      void deliverBid(options, offered, stopped);
      return AGAIN;
    });
  }

  async function fulfil(bid: Bid): Promise<Result> {
    // Neither a machine that runs nor a sale that is over may depend on the requester's repo being up.
    const ordered = (await store.get(ComputeVM, bid.metadata))?.spec.contract;
    if (ordered) return advance(bid, { phase: 'Won', receipt: ordered.receipt });
    const release = releaseOf(bid);
    const mayArrive = receipts.mayArrive(bid);
    const receipt = await (release ? receipts.find(bid) : receipts.issue(bid));
    // One that came after the refusal would never get its termination.
    if (!receipt && mayArrive) return { after: 5 * SECOND };
    if (!receipt)
      return finish(bid, 'Refused', {
        reason: 'Withdrawn',
        message: release ? 'gave the sale up before its receipt' : 'found that the accept was taken back',
      });
    const ended = await Promise.all([
      outbox.find(receipt, NSID.terminated),
      findEvent(party, party.did, receipt, { type: NSID.terminated }),
    ]);
    // A receipt buys one machine. With none ordered, the next step reports the end.
    if (!ended.some(Boolean) && !release) {
      await orderMachine(options, bid, receipt, controller.manager).catch((error: unknown) => {
        if (!hasReason(error, 'InvalidRecord')) throw error;
      });
    }
    return advance(bid, { phase: 'Won', receipt: refOf(receipt) });
  }

  /** For a step that publishes once. Its write fails only if there is no earlier one, so no peer has a record to rely on. */
  function unlessBarred(phase: Status['phase'], step: (bid: Bid) => Promise<Result>) {
    return (bid: Bid) =>
      step(bid).catch((error: unknown) => {
        const bar = barredBy(error);
        if (!bar || receipts.mayArrive(bid)) throw error;
        const next = 'Rent from another bidder.';
        return finish(bid, phase, {
          reason: 'CannotPublish',
          message: `cannot publish: ${bar.message}`,
          next,
        });
      });
  }

  async function unlessObjected(
    bid: Bid,
    phase: Status['phase'],
    proceed: (situation: Situation, placement: Placement) => Promise<Result>,
  ) {
    let situation: Situation;
    try {
      situation = await situationOf(options, capacity, bid);
    } catch (error) {
      if (!hasReason(error, 'InvalidRecord')) throw error;
      return finish(bid, phase, { reason: 'InvalidRequest', message: `found that ${error.message}` });
    }
    const { policy } = situation;
    if (!policy.allowed && policy.failure) {
      // A stop cuts our lookups short, which is no reason to turn anyone down.
      if (stopped.aborted) return WAIT;
      // A refusal is final, so an accept waits for an answer as long as the bid is open.
      if (phase === 'Refused') throw new TenderError('TrustUnknown', `${policy.reason} (${policy.failure})`);
      runtime.log.warn({ ...saleFields(named(bid, situation)), error: policy.failure }, 'trust not checked');
      const after = nextTrustCheck(bid, clock.now());
      if (after) return { after };
    }
    const verdict = verdictOn(situation);
    return 'reason' in verdict ? finish(named(bid, situation), phase, verdict) : proceed(situation, verdict);
  }

  /** Why the machine is to end, once it is. */
  function releaseOf(bid: Bid): Bid['spec']['release'] {
    const { metadata, spec, status } = bid;
    if (spec.release) return spec.release;
    if (metadata.deletionTimestamp)
      return { reason: 'deleted_on_request', requestedAt: metadata.deletionTimestamp };
    const { expiresAt } = status;
    return expiresAt && clock.now() >= leases.endOf(bid)
      ? { reason: 'expired', requestedAt: expiresAt }
      : undefined;
  }

  /** There is no ComputeVM: it has gone, with its end queued, or it was never made. */
  async function end(bid: Bid): Promise<Result> {
    const { receipt, reason = 'Ended', message = 'the machine is gone' } = bid.status;
    if (receipt) {
      const release = releaseOf(bid);
      const termination = release
        ? terminationByRelease(release)
        : terminationByLoss(undefined, timestamp(clock.now()));
      const submitEvent = await read(party, NSID.receipt, receipt).then(
        ({ value }) => value.submitEvent,
        (error: unknown) => {
          // A repo that went back to a backup has lost the receipt, and the sale must end all the same.
          if (hasReason(error, 'InvalidRecord')) return undefined;
          throw error;
        },
      );
      await outbox.queue({ receipt, submitEventUrl: submitEvent, owners: [ownedBy(bid)] }, [termination]);
    }
    await secrets.remove(guestSecretsPath(bid.metadata.name));
    return finish(bid, 'Ended', { reason, message });
  }

  function finish(bid: Bid, phase: Status['phase'], { reason, message, next }: Explanation): Promise<Result> {
    capacity.free(bid.metadata.name);
    return advance(bid, {
      phase,
      reason,
      message: shorten(message),
      next,
      finishedAt: timestamp(clock.now()),
    });
  }

  async function advance(bid: Bid, change: Partial<Status>): Promise<Result> {
    await controller.setStatus(bid, { ...bid.status, ...change });
    return AGAIN;
  }

  return { bids: controller, retention };
}

/** The role is a peer's text, of any length. */
function named(bid: Bid, { vm }: Situation): Bid {
  return { ...bid, status: { ...bid.status, contractName: vm.role.slice(0, 253) } };
}
