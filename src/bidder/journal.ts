import type { Cache } from '../control/cache.ts';
import type { Log } from '../host/log.ts';
import type { Bid } from '../kinds/bid.ts';
import type { ComputeVM } from '../kinds/compute-vm.ts';

/** What names a sale in the log. The requester's lines have the same `contract` and `rfp`. */
export function saleFields({ metadata, spec, status }: Bid): Record<string, unknown> {
  return {
    contract: status.contractName,
    rfp: spec.rfp.uri,
    bid: metadata.name,
    requester: spec.requesterDid,
  };
}

/** Logs each change in the phase of a Bid, or of its machine. */
export function logSales(log: Log, bids: Cache<Bid>, vms: Cache<ComputeVM>): void {
  bids.listen((_, bid, before) => {
    if (!bid || !before || bid.status.phase === before.status.phase) return;
    const { phase, reason, message } = bid.status;
    log.info({ ...saleFields(bid), phase, reason, message }, 'bid moved on');
  });
  vms.listen((key, vm, before) => {
    const bid = bids.get(key);
    if (!bid || !vm || !before || vm.status.phase === before.status.phase) return;
    const { phase, message } = vm.status;
    log.info({ contract: bid.status.contractName, bid: key.name, phase, message }, 'machine moved on');
  });
}
