import type { ComputeVM } from '../kinds/compute-vm.ts';
import { TUNNEL_TAG } from '../market/events.ts';
import { hostKeyOf } from '../market/host-keys.ts';
import { NSID } from '../market/nsid.ts';
import type { BidderOptions } from './context.ts';
import type { Outbox } from './outbox.ts';

export const TUNNEL_PATH = '/tunnel';

/** Tells the requester where a running guest is, and how to know it. A repeat changes nothing. */
export async function announceGuest(
  { url }: BidderOptions,
  outbox: Outbox,
  { metadata, spec, status }: ComputeVM,
): Promise<void> {
  const { guest, bootedAt: observedAt } = status;
  if (status.phase !== 'Running' || !guest || !observedAt || !spec.contract) return;
  const to = { ...spec.contract, owners: metadata.ownerReferences };
  const keys = guest.hostKeys.map(({ type, publicKey }) => hostKeyOf(`${type} ${publicKey}`));
  const warnings = guest.warnings.length > 0 ? guest.warnings : undefined;
  await outbox.queue(to, [
    { $type: NSID.hostKeys, keys, observedAt },
    { $type: NSID.onNetwork, tag: TUNNEL_TAG, kind: 'https', address: url + TUNNEL_PATH, warnings },
  ]);
}
