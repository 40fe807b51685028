import { AGAIN, Controller, type Result } from '../control/controller.ts';
import type { Runtime } from '../control/runtime.ts';
import { SECOND } from '../host/clock.ts';
import { afterOutage, messageOf, Outage, TenderError } from '../host/errors.ts';
import { ComputeContract } from '../kinds/compute-contract.ts';
import { isFinished, wantsRelease } from '../kinds/contract-phase.ts';
import type { Explanation } from '../kinds/fields.ts';
import { DNS_LABEL_PATTERN, MEMBER_WORKSPACE_PATTERN, NO_REQUESTER } from '../kinds/names.ts';
import { isHalfMade } from '../requester/abandoning.ts';
import { CANCELLED } from '../requester/contract-controller.ts';
import type { RequesterInstance } from '../requester/requester.ts';
import { explained, finished } from '../requester/transitions.ts';
import { UNARCHIVED } from '../store/store.ts';
import type { Components } from './components.ts';
import type { Markets } from './markets.ts';

/** Looks after contracts in a workspace where no Requester runs: starts one if it can, and else says why they wait. */
export function unservedContracts(
  runtime: Runtime,
  components: Components,
  market: Markets,
): Controller<ComputeContract> {
  // It writes as the requester does, whose first word then replaces its own.
  const controller = new Controller(runtime, ComputeContract, {
    name: 'requester',
    selector: UNARCHIVED,
    reconcile,
  });
  const isServed = (namespace: string) => components.requester.running(namespace).length > 0;

  async function reconcile(contract: ComputeContract): Promise<Result> {
    const { metadata, status } = contract;
    if (isServed(metadata.namespace) || (isFinished(contract) && !metadata.deletionTimestamp)) return;
    const problem = await market.serve(metadata.namespace).catch((error: unknown) => error);
    afterOutage(problem, () => controller.wake(metadata));
    if (isServed(metadata.namespace) || isFinished(contract)) return;

    if (!status.contract && wantsRelease(contract) && !(await isHalfMade(runtime.store, contract))) {
      await controller.setStatus(contract, finished(status, runtime.clock.now(), CANCELLED));
      return AGAIN;
    }
    if (status.phase !== 'Held' || wantsRelease(contract)) {
      await controller.setStatus(
        contract,
        explained(status, await whyUnserved(metadata.namespace, components, problem)),
      );
    }
    return { after: 10 * SECOND };
  }

  return controller;
}

export function checkWorkspace(name: string): string {
  if (DNS_LABEL_PATTERN.test(name)) return name;
  throw new TenderError('BadRequest', 'that is not the name of a workspace');
}

/** The workspace's Requester, started if need be. Throws, saying why, if it does not run. */
export async function requesterIn(
  workspace: string,
  components: Components,
  market: Markets,
): Promise<RequesterInstance> {
  checkWorkspace(workspace);
  if (components.requester.running(workspace).length === 0) await market.serve(workspace);
  const [running] = components.requester.running(workspace);
  if (running) return running.instance;
  const { reason, message, next } = await whyUnserved(workspace, components);
  throw new TenderError(reason, message, { next });
}

/** The first component that is down is the likeliest cause of the others' waiting. */
async function whyUnserved(
  workspace: string,
  components: Components,
  problem?: unknown,
): Promise<Explanation> {
  // What is wrong with the host is not for a gateway's members to read.
  if (MEMBER_WORKSPACE_PATTERN.test(workspace)) {
    const next = `If that lasts, ask its operator to run: tender why requester/member -n ${workspace}`;
    return { reason: NO_REQUESTER, message: 'the gateway cannot rent for this account at present', next };
  }
  if (problem instanceof Outage) return problem.explanation;
  const down = (await components.list()).find(({ kind, status }) => !status.ready && kind !== 'Bidder');
  if (!down)
    return {
      reason: NO_REQUESTER,
      message: problem ? messageOf(problem) : 'the Requester is not running',
      next: 'See: tender status',
    };
  const name = `${down.kind.toLowerCase()}/${down.metadata.name}`;
  const { phase, message, next = `See: tender why ${name} -n ${down.metadata.namespace}` } = down.status;
  return {
    reason: NO_REQUESTER,
    message: `the Requester is not running, as ${name} is ${phase}${message ? `: ${message}` : ''}`,
    next,
  };
}
