import type { Api } from '../client/api.ts';
import { type DaemonStatus, daemonStatus } from '../client/daemon.ts';
import { hasReason, messageOf, TenderError } from '../host/errors.ts';
import type { Invitation } from '../kinds/invitation.ts';
import { LOCAL_API } from '../kinds/local-api.ts';
import { prepare } from './arrange.ts';
import { tooOld } from './failure.ts';
import { note } from './output.ts';

/** Starts the daemon if need be. */
export async function expectInvitations(api: Api): Promise<DaemonStatus> {
  const daemon = await daemonStatus(api, { start: true });
  if (daemon?.profiles) return daemon;
  throw tooOld('invitations');
}

/** The DID of the member whom this home invited under that name. Anything else is returned as it is. */
export async function memberNamed(api: Api, who: string): Promise<string> {
  const me = /[.:]/.test(who) ? undefined : (await daemonStatus(api, { start: true }))?.market?.did;
  if (!me) return who;
  const { items } = await api
    .json<{ items: Invitation[] }>(`${LOCAL_API}/invitations`)
    .catch((error: unknown) => {
      if (!hasReason(error, 'NoInvitations')) throw error;
      return { items: [] };
    });
  const named = items.filter(
    ({ inviter, state, label }) => inviter === me && state === 'Joined' && label?.toLowerCase() === who,
  );
  if (named.length > 1)
    throw new TenderError('Conflict', `several members are named "${who}"`, {
      next: 'Give a DID. See: tender invite list',
    });
  return named[0]?.member ?? who;
}

/** Friends get VMs. The seller should be the one to wait for their image, or to learn that the host cannot run them. */
export async function prepareVms(api: Api): Promise<void> {
  // Preparing for a warm pool picks the first VM backend that works, and changes no setting.
  await prepare(api, { warm: 1 }).catch((error: unknown) => {
    const sellsNoVms = hasReason(error, 'Invalid');
    if (sellsNoVms) return;
    const next = error instanceof TenderError ? error.next : undefined;
    note(`warning: friends cannot get VMs yet: ${messageOf(error)}`, `  ${next ?? 'See: tender doctor'}`);
  });
}
