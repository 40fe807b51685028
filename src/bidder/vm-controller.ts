import { conditionsFor } from '../control/conditions.ts';
import { Controller, type Result, WAIT } from '../control/controller.ts';
import { SECOND, timestamp } from '../host/clock.ts';
import { ComputeVM } from '../kinds/compute-vm.ts';
import { ownedBy, ownerKey } from '../kinds/kind.ts';
import { hasEnded, type Machine, type MachineStatus } from '../kinds/machine.ts';
import { GROUP } from '../kinds/names.ts';
import type { Machines } from '../machines/machines.ts';
import type { EventPayload } from '../market/events.ts';
import { NSID } from '../market/nsid.ts';
import type { Capacity } from './capacity.ts';
import { backendOfKind, type BidderOptions, selectorOf } from './context.ts';
import type { Outbox } from './outbox.ts';
import { terminationByLoss, terminationByRelease } from './termination.ts';
import { nextVmStep } from './vm-step.ts';

export const VM_FINALIZER = `computevm.${GROUP}/release`;

/** Gives each ComputeVM a backend, and sees that its end is announced once, and only after the machine has gone. */
export function vmController(
  options: BidderOptions,
  outbox: Outbox,
  capacity: Capacity,
): Controller<ComputeVM> {
  const { runtime, secrets } = options;
  const { store, clock } = runtime;
  const controller = new Controller(runtime, ComputeVM, {
    name: 'computevm',
    selector: selectorOf(options.object),
    workers: 4,
    finalizer: VM_FINALIZER,
    reconcile,
  });

  async function reconcile(vm: ComputeVM): Promise<Result> {
    const { metadata, spec } = vm;
    const now = timestamp(clock.now());
    const backendKey = { namespace: metadata.namespace, name: spec.backendRef.name };
    const machines = backendOfKind(options, spec.backendRef.kind)?.machines;
    const found = machines && (await store.get(machines.kind, backendKey));
    if (!found && machines?.mayExist(backendKey)) return { after: SECOND };
    const isSpent = !found && spec.contract && (await outbox.find(spec.contract.receipt, NSID.terminated));
    const step = nextVmStep(vm, found, machines !== undefined, Boolean(isSpent));
    if (['mourn', 'finish'].includes(step.do) && machines?.mayBeOrphaned(backendKey))
      return { after: SECOND };
    const release = spec.release ?? {
      reason: 'deleted_on_request',
      requestedAt: metadata.deletionTimestamp ?? now,
    };
    switch (step.do) {
      case 'nothing':
        return;
      case 'bind':
        return void (await report(vm, (await bind(vm, machines as Machines)).status));
      case 'mirror':
        if (hasEnded(step.backend.status))
          await announceEnd(vm, terminationByLoss(step.backend.status.lostReason, now));
        return void (await report(vm, step.backend.status));
      case 'mourn':
        await announceEnd(vm, terminationByLoss('VMMExited', now));
        return void (await report(vm, {
          phase: 'Lost',
          lostReason: 'VMMExited',
          message: 'its backend was deleted',
        }));
      case 'fail':
        await announceEnd(vm, terminationByLoss(undefined, now));
        return void (await report(vm, { phase: 'Failed', message: step.message }, step.reason));
      case 'release':
        return void (await store.delete(ComputeVM, metadata, { uid: metadata.uid }));
      case 'tearDown':
        await queue(vm, terminationByRelease(release), { held: true });
        await report(vm, { ...vm.status, phase: 'Releasing' });
        await store.delete((machines as Machines).kind, step.backend.metadata, {
          uid: step.backend.metadata.uid,
        });
        return WAIT;
      case 'finish':
        // The machine is gone, so its requester need not wait for our vault. The ComputeVM does.
        return secrets
          .remove(spec.userData.vault.path)
          .finally(() => announceEnd(vm, terminationByRelease(release)));
    }
  }

  function bind(vm: ComputeVM, machines: Machines): Promise<Machine> {
    const { backendRef, vm: size, userData, allow, sandbox } = vm.spec;
    const { namespace } = vm.metadata;
    const metadata = {
      namespace,
      name: backendRef.name,
      ownerReferences: [ownedBy(vm)],
      finalizers: [machines.finalizer],
    };
    const spec = {
      hostname: hostnameFor(size.role),
      vcpu: size.cpus,
      mem: size.mem,
      disk: size.disk,
      flavor: size.flavor,
      userData,
      allow,
      sandbox,
    };
    return store.create(machines.kind, { metadata, spec }, { manager: controller.manager });
  }

  /** The capacity is free before the requester hears, so that it can rent again at once. */
  function announceEnd(vm: ComputeVM, termination: EventPayload): Promise<void> {
    capacity.free(vm.metadata.name);
    return queue(vm, termination);
  }

  async function queue(
    { spec, metadata }: ComputeVM,
    termination: EventPayload,
    how?: { held: boolean },
  ): Promise<void> {
    if (spec.contract)
      await outbox.queue({ ...spec.contract, owners: metadata.ownerReferences }, [termination], how);
  }

  function report(vm: ComputeVM, status: MachineStatus, unbound?: string): Promise<ComputeVM> {
    const { phase, message } = status;
    const observed = [
      { type: 'Ready', holds: phase === 'Running', reason: unbound ?? phase, message },
      { type: 'BackendBound', holds: !unbound, reason: unbound ?? 'Bound' },
    ];
    return controller.setStatus(vm, {
      ...status,
      conditions: conditionsFor(observed, vm.status.conditions, clock.now()),
    });
  }

  return controller;
}

/** The ComputeVM of a backend object, if it is one of this controller's. */
export function ownVmOf(controller: Controller<ComputeVM>, backend: Machine) {
  const key = ownerKey(backend);
  return key && controller.cache.get(key) && key;
}

/** The role is a peer's text. */
function hostnameFor(role: string): string {
  const label = role.toLowerCase().replace(/[^a-z0-9]+/g, '-');
  return label.slice(0, 63).replace(/^-|-$/g, '') || 'guest';
}
