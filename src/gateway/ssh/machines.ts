import { randomBytes } from 'node:crypto';
import { Controller, type Result } from '../../control/controller.ts';
import type { Runtime } from '../../control/runtime.ts';
import { SECOND, timestamp } from '../../host/clock.ts';
import { Tally } from '../../host/tally.ts';
import { Turns } from '../../host/turns.ts';
import { ComputeContract } from '../../kinds/compute-contract.ts';
import { expectMachine, isFinished, isUnwanted } from '../../kinds/contract-phase.ts';
import { keyText } from '../../kinds/kind.ts';
import { GROUP } from '../../kinds/names.ts';
import type { SshServer } from '../../kinds/ssh-server.ts';
import { UNARCHIVED } from '../../store/store.ts';
import type { Member } from '../context.ts';
import { follow } from './follow.ts';
import type { Wish } from './user-name.ts';

/** On a contract that a login rented: the workspace of the SshServer that answers for it. */
const SERVER_LABEL = `ssh.${GROUP}/server`;
/** On a named one: how long it is kept with nobody connected. */
export const KEEP_SECONDS = `ssh.${GROUP}/keep-seconds`;
/** On a named one with nobody connected: when it is released. */
export const KEPT_UNTIL = `ssh.${GROUP}/kept-until`;

/** How long a stop waits for its releases. The next start finishes them. */
const STOP_WAIT = 5 * SECOND;
/** A login takes a shorter lifetime than it asked for rather than no machine. */
const MIN_TTL_SECONDS = 60;

/**
 * Rents the machines of logins, and releases each that no connection holds. It knows them by their label alone,
 * so a start finds whatever a crash has left.
 */
export class Machines {
  readonly #runtime: Runtime;
  readonly #server: SshServer;
  readonly #controller: Controller<ComputeContract>;
  readonly #holders = new Tally();
  /** So that a machine is not released between a login's finding it and holding it. */
  readonly #turns = new Turns();
  #keepsAny = true;

  constructor(runtime: Runtime, server: SshServer) {
    this.#runtime = runtime;
    this.#server = server;
    // Only the replica that has the connections can tell, whichever runs the contracts.
    this.#controller = new Controller({ ...runtime, duty: undefined }, ComputeContract, {
      name: 'ssh',
      workers: 4,
      selector: { ...UNARCHIVED, labels: `${SERVER_LABEL}=${server.metadata.namespace}` },
      reconcile: async (contract) =>
        isUnwanted(contract) || !this.answersFor(contract)
          ? undefined
          : this.#turns.take(keyText(contract.metadata), () => this.#tend(contract)),
    });
  }

  start(): Promise<void> {
    return this.#controller.start();
  }

  /** Call it once the connections have ended. With `forGood`, kept machines go too. */
  async stop({ forGood }: { forGood: boolean }): Promise<void> {
    const { cache } = this.#controller;
    this.#keepsAny = !forGood;
    for (const { metadata } of cache.values()) this.#controller.wake(metadata);
    await cache.until(
      () => cache.values().every((each) => isFinished(each) || this.keepOf(each) > 0),
      STOP_WAIT,
    );
    await this.#controller.stop();
  }

  /** The member's contract of that name, or else a new one. It is held until `over` aborts. */
  async hold(member: Member, wish: Wish, over: AbortSignal): Promise<ComputeContract> {
    over.throwIfAborted();
    const key = { namespace: member.workspace, name: wish.name ?? `ssh-${randomBytes(4).toString('hex')}` };
    const letGo = this.#holders.add(keyText(key));
    over.addEventListener('abort', () => {
      letGo();
      this.#controller.wake(key);
    });
    const { store } = member;
    const write = { manager: this.#controller.manager };
    return this.#turns.take(keyText(key), async () => {
      const found = await store.get(ComputeContract, key);
      if (found && !isUnwanted(found)) {
        expectMachine(found);
        if (!this.answersFor(found)) return found;
        const keep = wish.keepSeconds && { [KEEP_SECONDS]: String(wish.keepSeconds) };
        const metadata = { uid: found.metadata.uid, annotations: { ...keep, [KEPT_UNTIL]: null } };
        return store.patch(ComputeContract, key, { metadata }, write);
      }
      if (found) {
        await store.delete(ComputeContract, key, { uid: found.metadata.uid });
        await follow(this.#runtime, found, over, (now) => !now);
      }
      over.throwIfAborted();
      const { machine, keepSeconds } = this.#server.spec;
      const metadata = {
        ...key,
        labels: { [SERVER_LABEL]: this.#server.metadata.namespace },
        ...(wish.name && { annotations: { [KEEP_SECONDS]: String(wish.keepSeconds ?? keepSeconds) } }),
      };
      const minTtlSeconds = machine.ttlSeconds && Math.min(machine.ttlSeconds, MIN_TTL_SECONDS);
      return store.create(ComputeContract, { metadata, spec: { ...machine, minTtlSeconds } }, write);
    });
  }

  /** A machine that was rented in some other way is only visited. */
  answersFor({ metadata }: ComputeContract): boolean {
    return metadata.labels?.[SERVER_LABEL] === this.#server.metadata.namespace;
  }

  /** In seconds. A member can write the annotation, so the operator's maximum is applied here. */
  keepOf({ metadata }: ComputeContract): number {
    const asked = Number(metadata.annotations?.[KEEP_SECONDS]);
    return this.#keepsAny && asked > 0 ? Math.min(asked, this.#server.spec.maxKeepSeconds) : 0;
  }

  async #tend(contract: ComputeContract): Promise<Result> {
    const { metadata } = contract;
    if (this.#holders.of(keyText(metadata)) > 0) return;
    const { store, clock } = this.#runtime;
    const write = { manager: this.#controller.manager };
    const { resourceVersion, annotations } = metadata;
    const now = clock.now();
    const latest = now + this.keepOf(contract) * SECOND;
    const stored = Date.parse(annotations?.[KEPT_UNTIL] ?? '');
    const deadline = stored <= latest ? stored : latest;
    if (deadline <= now) {
      await store.patch(
        ComputeContract,
        metadata,
        { metadata: { resourceVersion }, spec: { release: true } },
        write,
      );
      return;
    }
    if (deadline !== stored) {
      const stamp = { resourceVersion, annotations: { [KEPT_UNTIL]: timestamp(deadline) } };
      await store.patch(ComputeContract, metadata, { metadata: stamp }, write);
    }
    return { after: deadline - now };
  }
}
