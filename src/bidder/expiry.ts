import { Controller } from '../control/controller.ts';
import type { Runtime } from '../control/runtime.ts';
import { MINUTE, SECOND } from '../host/clock.ts';
import { Bid } from '../kinds/bid.ts';
import { ComputeVM } from '../kinds/compute-vm.ts';
import { isOwnedBy, keyText } from '../kinds/kind.ts';
import { hasEnded } from '../kinds/machine.ts';
import type { Backend } from '../machines/backend.ts';
import { backendOfKind } from './context.ts';

/** A Bidder that runs has ended the machine by then. */
const EXPIRY_GRACE = 2 * SECOND;

/** How many times, a minute apart, a rolling lease is found expired first. Counted, so that a sleep uses up none of it. */
const ROLLING_LOOKS = 15;

/**
 * Ends expired machines whose Bidder is not running, as when it is suspended or waits for its Pds. It needs no account
 * and no peer. The reason is stored first, for the Bidder to sign when it is back.
 */
export function expiryController(runtime: Runtime, backends: Backend[]): Controller<ComputeVM> {
  const { store, clock } = runtime;
  const overdue = new Map<string, { looks: number; at: number }>();
  const controller: Controller<ComputeVM> = new Controller(runtime, ComputeVM, {
    name: 'expiry',
    removed: (key) => void overdue.delete(keyText(key)),
    async reconcile(vm) {
      const { metadata, spec } = vm;
      const bid = await store.get(Bid, metadata);
      const { expiresAt, lease } = bid?.status ?? {};
      if (!bid || !expiresAt) return;
      const after = Date.parse(expiresAt) + EXPIRY_GRACE - clock.now();
      if (after > 0) {
        overdue.delete(keyText(metadata));
        return { after };
      }
      const release = bid.spec.release ?? ({ reason: 'expired', requestedAt: expiresAt } as const);
      if (lease && !bid.spec.release && !spec.release) {
        // Its Bidder may be starting, and about to give the renter a chance to renew.
        if (lease.rolling && countLook(keyText(metadata)) <= ROLLING_LOOKS) return { after: MINUTE };
        // On this version only, so that an extension is either seen here or never granted.
        const patch = { metadata: { resourceVersion: bid.metadata.resourceVersion }, spec: { release } };
        await store.patch(Bid, metadata, patch, { manager: controller.manager });
      }

      const kind = backendOfKind({ backends }, spec.backendRef.kind)?.machines.kind;
      const machine = kind && (await store.get(kind, { ...metadata, name: spec.backendRef.name }));
      if (!machine || !isOwnedBy(machine, vm)) return;
      if (!spec.release && !metadata.deletionTimestamp && !hasEnded(vm.status)) {
        await store.patch(ComputeVM, metadata, { spec: { release } }, { manager: controller.manager });
      }
      await store.delete(kind, machine.metadata, { uid: machine.metadata.uid });
    },
  });

  function countLook(key: string): number {
    const { looks = 0, at = -Infinity } = overdue.get(key) ?? {};
    if (Math.abs(clock.now() - at) < MINUTE / 2) return looks;
    overdue.set(key, { looks: looks + 1, at: clock.now() });
    return looks + 1;
  }

  return controller;
}
