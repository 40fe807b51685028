import type { ComputeVM } from '../kinds/compute-vm.ts';
import { describeEnding, MAX_SANDBOX_OUTPUT } from '../kinds/sandbox.ts';
import { TUNNEL_TAG } from '../market/events.ts';
import { hostKeyOf } from '../market/host-keys.ts';
import { NSID } from '../market/nsid.ts';
import { IROH_SCHEME } from '../net/iroh/ticket.ts';
import { TUNNEL_PATH } from '../net/tunnel/wire.ts';
import type { BidderOptions } from './context.ts';
import type { IrohDoors } from './iroh-doors.ts';
import type { Outbox } from './outbox.ts';

/** Tells the requester where a running guest is, and how to know it. A repeat changes nothing. */
export async function announceGuest(
  { url }: BidderOptions,
  outbox: Outbox,
  doors: IrohDoors,
  vm: ComputeVM,
): Promise<void> {
  const { metadata, spec, status } = vm;
  const { guest, bootedAt: observedAt } = status;
  if (status.phase !== 'Running' || !guest || !observedAt || !spec.contract) return;
  const to = { ...spec.contract, owners: metadata.ownerReferences };
  const keys = guest.hostKeys.map(({ type, publicKey }) => hostKeyOf(`${type} ${publicKey}`));
  const warnings = guest.warnings.length > 0 ? guest.warnings : undefined;
  const ticket = await doors.ticketOf(vm);
  await outbox.queue(to, [
    { $type: NSID.hostKeys, keys, observedAt },
    { $type: NSID.onNetwork, tag: TUNNEL_TAG, kind: 'https', address: url + TUNNEL_PATH, warnings },
    ...(ticket ? [{ $type: NSID.onNetwork, kind: 'iroh', address: IROH_SCHEME + ticket } as const] : []),
  ]);
  // A requester keeps the first untagged address, and ours works without the guest's fenced network.
  const reported = spec.addresses?.filter(({ tag }) => tag || !ticket) ?? [];
  for (const address of reported) await outbox.queue(to, [{ $type: NSID.onNetwork, ...address }]);
}

/** Tells the requester that a program has started and, once that is published, how it ended. A repeat changes nothing. */
export async function announceSandbox(outbox: Outbox, { metadata, spec, status }: ComputeVM): Promise<void> {
  const { bootedAt, result } = status;
  if (!bootedAt || !spec.contract) return;
  const to = { ...spec.contract, owners: metadata.ownerReferences };
  await outbox.queue(to, [{ $type: NSID.onNetwork, kind: 'sandbox', address: `sandbox://${metadata.name}` }]);
  if (!result || !(await outbox.find(to.receipt, NSID.onNetwork))?.status.acked) return;
  // Other peers do not read `stoppedBy`.
  const stderr = result.stoppedBy
    ? endWith(result.stderr, `tender: ${describeEnding(result)}`)
    : result.stderr;
  await outbox.queue(to, [{ $type: NSID.sandbox, ...result, stderr }]);
}

/** The output with a last line, for which it gives way if it is at its cap. */
export function endWith(output: string, line: string): string {
  const room = MAX_SANDBOX_OUTPUT - Buffer.byteLength(`\n${line}\n`);
  // Streaming holds back a character that was cut in two.
  const decoder = new TextDecoder('utf-8', { ignoreBOM: true });
  const kept = decoder.decode(Buffer.from(output).subarray(0, room), { stream: true });
  return `${kept}${kept === '' || kept.endsWith('\n') ? '' : '\n'}${line}\n`;
}
