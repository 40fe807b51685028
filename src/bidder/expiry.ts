import { Controller } from '../control/controller.ts';
import type { Runtime } from '../control/runtime.ts';
import { SECOND } from '../host/clock.ts';
import { Bid } from '../kinds/bid.ts';
import { ComputeVM } from '../kinds/compute-vm.ts';
import { isOwnedBy } from '../kinds/kind.ts';
import { hasEnded } from '../kinds/machine.ts';
import type { Backend } from '../machines/backend.ts';

/** A Bidder that runs has ended the machine by then. */
const EXPIRY_GRACE = 2 * SECOND;

/**
 * Ends expired machines whose Bidder is not running, as when it is suspended or waits for its Pds. It needs no account
 * and no peer. The reason is stored first, for the Bidder to sign when it is back.
 */
export function expiryController(runtime: Runtime, backends: Backend[]): Controller<ComputeVM> {
  const { store, clock } = runtime;
  const controller: Controller<ComputeVM> = new Controller(runtime, ComputeVM, {
    name: 'expiry',
    async reconcile(vm) {
      const { metadata, spec } = vm;
      const expiresAt = (await store.get(Bid, metadata))?.status.expiresAt;
      if (!expiresAt) return;
      const after = Date.parse(expiresAt) + EXPIRY_GRACE - clock.now();
      if (after > 0) return { after };

      const kind = backends.find(({ machines }) => machines.kind.kind === spec.backendRef.kind)?.machines
        .kind;
      const machine = kind && (await store.get(kind, { ...metadata, name: spec.backendRef.name }));
      if (!machine || !isOwnedBy(machine, vm)) return;
      if (!spec.release && !metadata.deletionTimestamp && !hasEnded(vm.status)) {
        const release = { reason: 'expired', requestedAt: expiresAt } as const;
        await store.patch(ComputeVM, metadata, { spec: { release } }, { manager: controller.manager });
      }
      await store.delete(kind, machine.metadata, { uid: machine.metadata.uid });
    },
  });
  return controller;
}
