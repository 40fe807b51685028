import type { Controller } from '../control/controller.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import { isAbandoned, isFinished } from '../kinds/contract-phase.ts';
import type { Explanation } from '../kinds/fields.ts';
import { MEMBER_WORKSPACE_PATTERN } from '../kinds/names.ts';
import { excess, NO_USE, type Quotas, tooLongFor, total, type Use, useOfMachine } from '../kinds/quotas.ts';
import { ttlOf } from './lifetime.ts';

/**
 * Holds a workspace to its quotas. Every rental begins here, whoever wrote its contract: a member, an Infra, a
 * cluster or a record. A contract has its share from its request until its machine is known to be gone,
 * or is written off.
 */
export class Ration {
  #quotas: Quotas | undefined;
  /** By uid. A share is taken here before the status says so, since passes run side by side. */
  readonly #shares = new Map<string, Use>();
  readonly #wakeWaiting: () => void;

  /** `controller` must not have started yet. */
  constructor(controller: Controller<ComputeContract>, quotas: Quotas | undefined) {
    this.#quotas = quotas;
    const waiting = controller.cache.index((contract) => !isFinished(contract) && !contract.status.contract);
    const age = ({ metadata }: ComputeContract) => Date.parse(metadata.creationTimestamp);
    this.#wakeWaiting = () => {
      for (const { metadata } of waiting(true).toSorted((a, b) => age(a) - age(b))) controller.wake(metadata);
    };
    controller.cache.listen((_, now, before) => {
      const live = now && !isFinished(now) && !isWrittenOff(now) ? now : undefined;
      if (live?.status.contract) this.#shares.set(live.metadata.uid, useOfMachine(live.spec));
      if (!before || before.metadata.uid === live?.metadata.uid) return;
      if (this.#shares.delete(before.metadata.uid) && this.#quotas) this.#wakeWaiting();
    });
  }

  get quotas(): Quotas | undefined {
    return this.#quotas;
  }

  adjust(quotas: Quotas | undefined): void {
    if (quotas ?? this.#quotas) this.#wakeWaiting();
    this.#quotas = quotas;
  }

  /** Why this contract can never begin, if that is so. */
  forbids({ metadata, spec }: ComputeContract): Explanation | undefined {
    // A bidder gives its own operator a node with root's power over the host, and a member may be that operator.
    if (spec.nodeJoin && !spec.isolation && MEMBER_WORKSPACE_PATTERN.test(metadata.namespace))
      return {
        reason: 'VmsOnly',
        message: "a member's nodes must have a kernel of their own",
        next: 'Set "isolation: vm" on the cluster.',
      };
    const quotas = this.#quotas;
    return quotas && (tooLongFor(quotas, spec) ?? excess(quotas, NO_USE, useOfMachine(spec)));
  }

  /** Gives the contract its share, or says what it waits for. */
  take({ metadata, spec }: ComputeContract): Explanation | undefined {
    if (!this.#quotas || this.#shares.has(metadata.uid)) return undefined;
    const share = useOfMachine(spec);
    const lack = excess(this.#quotas, total([...this.#shares.values()]), share);
    if (lack) return { ...lack, message: `waiting for room: ${lack.message}` };
    this.#shares.set(metadata.uid, share);
    return undefined;
  }

  /** The contract, asking for no longer than it may. */
  shortened(contract: ComputeContract): ComputeContract {
    const ttlSeconds = this.#quotas?.lifetimeSeconds ?? Infinity;
    if (ttlOf(contract) <= ttlSeconds) return contract;
    return { ...contract, status: { ...contract.status, ttlSeconds } };
  }
}

/** Abandoning alone frees nothing, or it would be a way round the quotas: the bidder must be dark, and the release out. */
function isWrittenOff(contract: ComputeContract): boolean {
  const { dark, release } = contract.status;
  return isAbandoned(contract) && dark !== undefined && release?.publishedAt !== undefined;
}
