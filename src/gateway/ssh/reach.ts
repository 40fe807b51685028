import type { Duplex } from 'node:stream';
import type { Client } from 'ssh2';
import { SECOND } from '../../host/clock.ts';
import { TenderError } from '../../host/errors.ts';
import type { ComputeContract } from '../../kinds/compute-contract.ts';
import { obstacleOf } from '../../kinds/contract-phase.ts';
import { formatSeconds } from '../../kinds/quantity.ts';
import { logInOver } from '../../requester/log-in.ts';
import type { Login, Shared } from './context.ts';
import { follow } from './follow.ts';
import { sentences } from './words.ts';

/** A wait shorter than this needs no explaining. */
const NOTICEABLE = 1500;
/** A bidder says why a machine ended a little after its connections have broken. */
const WORD_DELAY = 2 * SECOND;

/** Our own ssh connection to a login's machine. */
export interface Guest {
  client: Client;
  socket: Duplex;
  /** Rejects, saying why, once the connection has ended. */
  lost: Promise<never>;
}

/** Rents the machine, or finds it, and logs in. `say` is told of the progress. All is let go when `over` aborts. */
export async function reachMachine(
  shared: Shared,
  { gateway, member, wish }: Login,
  over: AbortSignal,
  say: (text: string) => void,
): Promise<Guest> {
  const { runtime, machines } = shared;
  const asked = await machines.hold(member, wish, over);
  const { name } = asked.metadata;
  const obstacle = (now?: ComputeContract) =>
    now ? obstacleOf(now) : new TenderError('NotFound', `the contract "${name}" was deleted`);

  /** A member has the console, and may have no `tender` command. */
  function forMember(error: unknown): never {
    if (!(error instanceof TenderError)) throw error;
    const advice = /tender (why|run)\b/.test(error.next ?? '') ? undefined : error.next?.replace(/\.$/, '');
    const next = sentences(advice, `See ${gateway.url}/machines/${name}`);
    throw new TenderError(error.reason, error.message, { next });
  }

  async function untilHeld(): Promise<ComputeContract> {
    say(`renting ${name} as ${member.handle ?? member.did}`);
    let [waiting, said] = ['', ''];
    let cancel = runtime.clock.after(NOTICEABLE, function tell() {
      if (waiting !== said) say((said = waiting));
      cancel = runtime.clock.after(NOTICEABLE, tell);
    });
    const outcome = await follow(runtime, asked, over, (now) => {
      waiting = now?.status.message || waiting;
      return obstacle(now) ?? (now?.status.phase === 'Held' && now);
    }).finally(() => cancel());
    if (!outcome || outcome instanceof Error) throw outcome;
    say(sentences(`${name} is ready, from ${outcome.status.contract?.winner?.did}`, fateOf(outcome)));
    return outcome;
  }

  function fateOf(contract: ComputeContract): string {
    if (!machines.answersFor(contract)) return 'It stays until it is released or expires.';
    const keep = machines.keepOf(contract);
    return keep > 0
      ? `It is kept until nobody has been connected for ${formatSeconds(keep)}.`
      : 'It ends when you disconnect.';
  }

  async function logIn(contract: ComputeContract): Promise<Guest> {
    const requester = await gateway.requesterOf(member.workspace);
    const socket = await requester.dial(contract, 22);
    if (over.aborted) socket.destroy();
    over.throwIfAborted();
    over.addEventListener('abort', () => socket.destroy());
    const closed = new Promise((resolve) => socket.once('close', resolve));
    const client = await logInOver(socket, contract, requester.sshKey.privateKey);
    const lost = closed.then(async () => {
      over.throwIfAborted();
      const cause = await follow(runtime, contract, over, obstacle, WORD_DELAY);
      return forMember(cause ?? new TenderError('ConnectionLost', `the connection to "${name}" was lost`));
    });
    return { client, socket, lost };
  }

  if (asked.status.phase !== 'Held') return untilHeld().then(logIn).catch(forMember);
  if (wish.keepSeconds && !machines.answersFor(asked))
    say(sentences(`${name} was not rented by a login, so it has no idle time`, fateOf(asked)));
  return logIn(asked).catch(forMember);
}
