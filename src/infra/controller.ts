import type { Cache } from '../control/cache.ts';
import { shorten } from '../control/conditions.ts';
import { Controller, type Result, WAIT } from '../control/controller.ts';
import type { Runtime } from '../control/runtime.ts';
import { SECOND } from '../host/clock.ts';
import { messageOf } from '../host/errors.ts';
import { ComputeContract } from '../kinds/compute-contract.ts';
import { formerNameOf, isFinished } from '../kinds/contract-phase.ts';
import type { AnyInfra } from '../kinds/infra.ts';
import { isOwnedBy, type Kind, type OwnerReference, ownerKey } from '../kinds/kind.ts';
import { FORMER_NAME_ANNOTATION } from '../kinds/names.ts';
import { contractNameOf, INFRA_FINALIZER } from './names.ts';
import { type Action, wasUnfinished } from './plan-entry.ts';
import { plan } from './plan.ts';

const RETRY_WAIT = 5 * SECOND;
const NAME_WAIT = 100;

/** Carries out the plan for each Infra, or for each EphemeralInfra. */
export function infraController(
  runtime: Runtime,
  kind: Kind<AnyInfra>,
  contracts: Cache<ComputeContract>,
): Controller<AnyInfra> {
  const { store, clock, log } = runtime;
  const controller = new Controller(runtime, kind, {
    name: kind.kind.toLowerCase(),
    workers: 8,
    finalizer: INFRA_FINALIZER,
    reconcile,
  });
  const childrenOf = contracts.index((contract) => parentOf(contract)?.uid);
  controller.follow(contracts, (contract) => parentOf(contract) && ownerKey(contract));
  // An entry that was refused a name gets it when the contract that has it goes. An abandoned one waits for its record.
  const waitingIn = controller.cache.index(({ metadata, status }) =>
    status.phase === 'Degraded' || status.phase === 'Deploying' ? metadata.namespace : undefined,
  );
  contracts.listen(({ namespace }, now) => {
    if (now && !(formerNameOf(now) && isFinished(now))) return;
    for (const { metadata } of waitingIn(namespace)) controller.wake(metadata);
  });

  function parentOf({ metadata }: ComputeContract): OwnerReference | undefined {
    return metadata.ownerReferences?.find((owner) => owner.controller && owner.kind === kind.kind);
  }

  async function reconcile(infra: AnyInfra): Promise<Result> {
    const { metadata } = infra;
    const { actions, status, over, dueAt = Infinity } = plan(infra, await observe(infra), clock.now());
    const failures = new Map((await Promise.all(actions.map((action) => attempt(infra, action)))).flat());
    const items = status.contracts?.map((item) => {
      const message = failures.get(contractNameOf(kind.kind, metadata.name, item.name));
      return message ? { ...item, reason: 'Retrying', message } : item;
    });
    const stored = await controller.setStatus(infra, { ...status, contracts: items });

    if (over && metadata.deletionTimestamp) return;
    if (over) await store.delete(kind, metadata, { resourceVersion: stored.metadata.resourceVersion });
    // A contract that is not ours can go before the status above shows that we wait for it.
    const waitsForName = actions.some(
      (action) => action.type === 'delete' && !isOwnedBy(action.child, infra),
    );
    const after = Math.min(
      dueAt - clock.now(),
      failures.size > 0 ? RETRY_WAIT : Infinity,
      waitsForName ? NAME_WAIT : Infinity,
    );
    return after === Infinity ? WAIT : { after: Math.max(0, after) };
  }

  /** The cache only suggests names: it may lag, and a contract that seems absent would be rented twice or left behind. */
  async function observe(infra: AnyInfra): Promise<ComputeContract[]> {
    const { namespace, name, uid, deletionTimestamp } = infra.metadata;
    const known = childrenOf(uid).map(({ metadata }) => metadata.name);
    const declared = infra.spec.contracts.map((entry) => contractNameOf(kind.kind, name, entry.name));
    const reads = [...new Set([...declared, ...known])].map((each) =>
      store.get(ComputeContract, { namespace, name: each }),
    );
    const found = (await Promise.all(reads)).filter((contract) => contract !== undefined);
    const isLastPass = deletionTimestamp && !found.some((contract) => isOwnedBy(contract, infra));
    // Only a list finds the record that a deleted contract may have left.
    const names = new Set(found.map(({ metadata }) => metadata.name));
    const hasLostOne = infra.status.contracts?.some(
      (entry) => wasUnfinished(entry) && !names.has(contractNameOf(kind.kind, name, entry.name)),
    );
    if (!isLastPass && !hasLostOne) return found;
    const { items } = await store.list(ComputeContract, {
      namespace,
      mentions: [uid, FORMER_NAME_ANNOTATION],
    });
    const listed = new Set(items.map(({ metadata }) => metadata.name));
    return [...items, ...found.filter((each) => !isOwnedBy(each, infra) && !listed.has(each.metadata.name))];
  }

  /** One entry's trouble must not hold up another's release, so it is returned, with the contract's name. */
  async function attempt(infra: AnyInfra, action: Action): Promise<[string, string][]> {
    const { name } = (action.type === 'create' ? action.draft : action.child).metadata;
    try {
      await perform(action);
      return [];
    } catch (error) {
      log.warn(
        { infra: infra.metadata.name, contract: name, action: action.type, error: messageOf(error) },
        'action failed',
      );
      return [[name, shorten(`cannot ${action.type} its contract: ${messageOf(error)}`)]];
    }
  }

  function perform(action: Action): Promise<unknown> {
    const { manager } = controller;
    if (action.type === 'create') return store.create(ComputeContract, action.draft, { manager });
    const { metadata } = action.child;
    const { uid } = metadata;
    if (action.type === 'delete') return store.delete(ComputeContract, metadata, { uid });
    if (action.type === 'disown')
      return store.patch(
        ComputeContract,
        metadata,
        { metadata: { uid, ownerReferences: null } },
        { manager },
      );
    const spec = { release: true, releaseRequestedAt: action.stamp };
    return store.patch(ComputeContract, metadata, { metadata: { uid }, spec }, { manager });
  }

  return controller;
}
