import type { Api } from '../client/api.ts';
import { type DaemonStatus, daemonStatus, prepareFor } from '../client/daemon.ts';
import { hasReason, messageOf, TenderError } from '../host/errors.ts';
import { note } from './output.ts';

/** Starts the daemon if need be. */
export async function expectInvitations(api: Api): Promise<DaemonStatus> {
  const daemon = await daemonStatus(api, { start: true });
  if (daemon?.profiles) return daemon;
  throw new TenderError('OldDaemon', 'the running daemon is from an older Tender, which has no invitations', {
    next: 'Stop it with "tender down --keep", which ends no machine, and try again.',
  });
}

/** Friends get VMs. The seller should be the one to wait for their image, or to learn that the host cannot run them. */
export async function prepareVms(api: Api): Promise<void> {
  // Preparing for a warm pool picks the first VM backend that works, and changes no setting.
  await prepareFor(api, { warm: 1 }, (step) => note(`... ${step}`)).catch((error: unknown) => {
    const sellsNoVms = hasReason(error, 'Invalid');
    if (sellsNoVms) return;
    const next = error instanceof TenderError ? error.next : undefined;
    note(`warning: friends cannot get VMs yet: ${messageOf(error)}`, `  ${next ?? 'See: tender doctor'}`);
  });
}
