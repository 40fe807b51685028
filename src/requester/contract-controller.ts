import { Controller, type Result } from '../control/controller.ts';
import { Retention } from '../control/retention.ts';
import { MINUTE, SECOND } from '../host/clock.ts';
import { afterOutage, messageOf, Outage, TenderError } from '../host/errors.ts';
import { ComputeContract } from '../kinds/compute-contract.ts';
import { isAbandoned, isFinished, latestExpiry } from '../kinds/contract-phase.ts';
import { CONTRACT_FINALIZER, INFRA_CONTRACT_PATTERN } from '../kinds/names.ts';
import type { Introduction } from '../market/introduce.ts';
import { UNARCHIVED } from '../store/store.ts';
import { givenDarkness, isHalfMade, isSetAside, setAside } from './abandoning.ts';
import { Accepting } from './accepting.ts';
import { Bidders } from './bidders.ts';
import { Bidding } from './bidding.ts';
import { type Bundles, forbiddenSecrets } from './bundles.ts';
import type { RequesterOptions } from './context.ts';
import { Darkness } from './darkness.ts';
import { Extending } from './extending.ts';
import { Holding } from './holding.ts';
import { nextStep, type Step } from './next-step.ts';
import { type Outcome, patience } from './outcome.ts';
import { Ration } from './ration.ts';
import { Renewals } from './renewals.ts';
import { StrayGrants } from './stray-grants.ts';
import { explained, failed, finished, releasing, type Status, withConditions } from './transitions.ts';

export const CANCELLED = { reason: 'Cancelled', message: 'it was released before anything was rented' };

/** Takes each contract one step a pass, and stores every step before the next begins. */
export function contractController(
  options: RequesterOptions,
  sshKey: string,
  bundles: Bundles,
  introduction: Introduction,
): {
  controller: Controller<ComputeContract>;
  bidding: Bidding;
  bidders: Bidders;
  ration: Ration;
  darkness: Darkness;
  renewals: Renewals;
  grants: StrayGrants;
  retention: Retention<ComputeContract>;
} {
  const { runtime, object, party, secrets } = options;
  const { clock, log } = runtime;
  const controller = new Controller(runtime, ComputeContract, {
    name: 'requester',
    selector: { ...UNARCHIVED, namespace: object.metadata.namespace },
    workers: 64,
    finalizer: CONTRACT_FINALIZER,
    reconcile,
    removed: ({ name }) => bidding.forget(name),
    logFields: contractFields,
    standBy: ({ metadata }) => bidding.forget(metadata.name),
  });
  const ration = new Ration(controller, object.spec.quotas);
  const bidders = new Bidders(options);
  const darkness = new Darkness(options, bidders, controller);
  const bidding = new Bidding(options, bidders, sshKey, (key) => controller.wake(key));
  const accepting = new Accepting(options, bidders, bidding);
  const holding = new Holding(options, bidders, bundles);
  const extending = new Extending(options, bidders, ration);
  const renewals = new Renewals(options, bidders, controller, sshKey);
  const grants = new StrayGrants(options, controller.cache);
  const retention = new Retention(runtime, ComputeContract, controller);

  const steps: Record<Exclude<Step, 'retire'>, (contract: ComputeContract) => Outcome | Promise<Outcome>> = {
    begin,
    request: (contract) => bidding.request(contract),
    choose: (contract) => bidding.choose(contract),
    cancel: ({ status }) => ({ status: finished(status, clock.now(), CANCELLED) }),
    accept: (contract) => accepting.accept(contract),
    awaitReceipt: (contract) => accepting.awaitReceipt(contract),
    watch: (contract) => extending.around(contract, (latest) => holding.watch(latest)),
    letGo: ({ status }) => ({ status: releasing(status, clock.now()) }),
    release: (contract) => holding.release(contract),
  };

  async function reconcile(contract: ComputeContract): Promise<Result> {
    const { metadata, spec } = contract;
    if (await isHalfMade(runtime.store, contract)) return { after: SECOND };
    if (metadata.deletionTimestamp && isAbandoned(contract)) {
      if (!isSetAside(contract)) {
        await bundles.discard(contract);
        return setAside(runtime.store, contract, controller.manager);
      }
      // The record itself can be deleted once the machine's time is up, or a dead bidder would leave it for ever.
      if (clock.now() >= Date.parse(latestExpiry(contract)))
        return contract.status.grant && grants.revoke(contract.status.grant);
    }
    const step = nextStep(contract, clock.now());
    if (step === 'retire') {
      if (metadata.deletionTimestamp) return;
      const { finishedAt = metadata.creationTimestamp } = contract.status;
      // An Infra follows in a cache whichever contracts have its names.
      const archive = !INFRA_CONTRACT_PATTERN.test(metadata.name);
      return retention.keep(contract, finishedAt, spec.ttlSecondsAfterFinished * SECOND, { archive });
    }
    // What is decided needs no network, which may take a timeout to fail.
    const dark = darkness.of(contract);
    const isDecided = contract.status.release && !isAbandoned(contract) && (spec.abandon || dark?.givenUpAt);
    const outcome = isDecided && step !== 'cancel' ? { status: contract.status } : await take(step, contract);
    const { status: found, after = 0 } = givenDarkness(contract, outcome, darkness.of(contract), clock.now());
    const status = renewals.noted(contract, found);
    afterOutage(secrets.health.outage, () => controller.wake(metadata));
    const stored = await controller.setStatus(contract, withConditions(status, clock.now()));
    if (isFinished(stored) || status.contract?.receipt) bidding.forget(metadata.name);
    const { phase, reason, message } = status;
    if (phase !== contract.status.phase || reason !== contract.status.reason)
      log.info({ ...contractFields(stored), phase, reason, message }, 'contract moved on');
    return { after: metadata.deletionTimestamp && isAbandoned(stored) && !isSetAside(stored) ? 0 : after };
  }

  /** Nothing is rented until the vault works, the guest's secrets are there for it, peers know our key, and the quotas have room. */
  async function begin(contract: ComputeContract): Promise<Outcome> {
    const failure = forbiddenSecrets(contract) ?? ration.forbids(contract);
    if (failure) return { status: failed(contract.status, clock.now(), failure) };
    if (secrets.health.outage) throw secrets.health.outage;
    const { problem = introduction.made ? undefined : introduction.trouble() } = await bundles.read(contract);
    if (!problem) {
      const lack = ration.take(contract);
      if (lack) return { status: explained(contract.status, lack), after: MINUTE };
      return bidding.begin(ration.shortened(contract));
    }
    // Only a secret that is set through this process wakes us. One set through another replica has to be looked for.
    const age = clock.now() - Date.parse(contract.metadata.creationTimestamp);
    const after = Math.min(MINUTE, Math.max(SECOND / 4, age / 4));
    return { status: explained(contract.status, problem), after };
  }

  /** Runs before `next` is stored, so that after a crash or a failure the step leads here again. */
  async function cleanUp(contract: ComputeContract, next: Status): Promise<void> {
    const { grant } = contract.status;
    if (next.finishedAt) await bundles.discard(contract);
    if (grant && (next.finishedAt || !next.grant)) await grants.revoke(grant);
  }

  /** A step that fails changes nothing but the explanation, and is taken again. */
  async function take(step: keyof typeof steps, contract: ComputeContract): Promise<Outcome> {
    try {
      const { requesterDid = party.did } = contract.status.contract ?? {};
      if (requesterDid === party.did) {
        const outcome = await steps[step](contract);
        await cleanUp(contract, outcome.status);
        return ['awaitReceipt', 'watch', 'release'].includes(step)
          ? mentioning(secrets.health.outage, outcome)
          : outcome;
      }
      throw new TenderError('OtherAccount', `it was made by ${requesterDid}`, {
        next: "Point the Requester's accountRef at that account.",
      });
    } catch (error) {
      if (error instanceof Outage)
        return {
          status: explained(contract.status, error.explanation),
          after: patience(contract.status, clock.now()),
        };
      const { next = 'It is being retried. To see what is down: tender status' } =
        error instanceof TenderError ? error : {};
      const status = explained(contract.status, { reason: 'Retrying', message: messageOf(error), next });
      return { status, after: patience(status, clock.now()) };
    }
  }

  return { controller, bidding, bidders, ration, darkness, renewals, grants, retention };
}

/** What names a contract in the log. The bidder's lines have the same `contract` and `rfp`. */
function contractFields({ metadata, status }: ComputeContract): Record<string, unknown> {
  return { contract: metadata.name, workspace: metadata.namespace, rfp: status.contract?.rfpUri };
}

/** What a contract waits for may itself be waiting for our vault, as our own bidder and PDS would be. */
function mentioning(outage: Outage | undefined, outcome: Outcome): Outcome {
  const { status, after } = outcome;
  if (!outage || !after || status.phase === 'Held') return outcome;
  const { reason, next } = outage;
  return {
    status: explained(status, { reason, message: `${status.message}, while ${outage.message}`, next }),
    after,
  };
}
