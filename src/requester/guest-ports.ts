import type { Duplex } from 'node:stream';
import { hasReason, TenderError } from '../host/errors.ts';
import type { SshKey } from '../host/ssh-key.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import { TO_TURN_ON_IROH } from '../kinds/iroh.ts';
import { TUNNEL_TAG } from '../market/events.ts';
import type { IrohDialer } from '../net/iroh/dialer.ts';
import { ticketIn } from '../net/iroh/ticket.ts';
import type { TunnelClient } from '../net/tunnel/client.ts';
import { logInOver } from './log-in.ts';
import { forwardBySsh } from './ssh-forward.ts';

const SSH_PORT = 22;

export interface Ways {
  tunnels: TunnelClient;
  iroh: IrohDialer | undefined;
  sshKey: SshKey;
}

/** A stream to a port of a held machine: through its bidder's tunnel if that can be reached, and else by its ticket. */
export async function dialGuest(
  { tunnels, iroh, sshKey }: Ways,
  held: ComputeContract,
  port: number,
): Promise<Duplex> {
  const { metadata, status } = held;
  const { receipt, winner, networks, vmAddress = '' } = status.contract ?? {};
  const url = networks?.find(({ tag }) => tag === TUNNEL_TAG)?.address;
  const ticket = ticketIn(vmAddress);
  const contract = `the contract "${metadata.name}"`;
  if (status.phase !== 'Held' || !receipt || !winner || !(url || ticket))
    throw new TenderError('NotHeld', `${contract} is ${status.phase}, and has no machine to reach`);

  if (url) {
    try {
      return await tunnels.open({ url, peer: winner.did, receipt: receipt.uri, port });
    } catch (error) {
      if (!iroh || !ticket || !hasReason(error, 'Blocked', 'Unreachable')) throw error;
    }
  }
  if (!iroh || !ticket) {
    throw new TenderError('Unreachable', `the machine of ${contract} is reached only through iroh`, {
      next: TO_TURN_ON_IROH,
    });
  }
  if (port === SSH_PORT) return iroh.dial(ticket);
  return forwardBySsh(await logInOver(await iroh.dial(ticket), held, sshKey.privateKey), port);
}
