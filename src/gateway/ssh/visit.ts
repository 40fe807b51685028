import type { Duplex } from 'node:stream';
import type { Connection } from 'ssh2';
import { delay, SECOND } from '../../host/clock.ts';
import { TenderError } from '../../host/errors.ts';
import type { Login, Shared } from './context.ts';
import { carryForwards, type Reserve } from './forwards.ts';
import { reachMachine } from './reach.ts';
import { carrySession, type Listener } from './session.ts';
import { enforceWindows, pace } from './wire.ts';
import { explain } from './words.ts';

/** Sessions and forwarded connections together. */
const MAX_CHANNELS = 256;
const RECHECK_INTERVAL = 30 * SECOND;
/** After a failure, how long a client has to open a session, on which it hears why. */
const LAST_WORD = SECOND;

export interface Line {
  client: Connection;
  socket: Duplex;
  /** Aborts when the socket has closed. */
  closed: AbortSignal;
  hangUp(why: string): void;
}

/** Serves a client that has logged in, until it leaves, or loses its machine, its key or its membership. */
export function serveVisit(shared: Shared, login: Login, { client, socket, closed, hangUp }: Line): void {
  const { clock, log } = shared.runtime;
  const { gateway, member, fingerprint } = login;
  const over = new AbortController();
  const listeners = new Set<Listener>();
  /** Progress from before the first session. */
  let unheard: string[] = [];
  let failure: string | undefined;
  let sessions = 0;
  let channels = 0;

  function say(text: string): void {
    if (listeners.size === 0) unheard = [...unheard.slice(-15), text];
    for (const listener of listeners) listener.say(text);
  }

  function fail(error: unknown): undefined {
    if (over.signal.aborted) return;
    const why = (failure = explain(error, log));
    log.info({ did: member.did, why }, 'ssh visit failed');
    over.abort();
    for (const listener of listeners) listener.fail(why);
    void delay(clock, LAST_WORD, closed).then(() => hangUp(why));
  }

  /** A PDS that does not answer ends no connection that is open. */
  async function checkKey(maxAge?: number): Promise<void> {
    const claimed = await shared.claims.of(gateway, member.did, maxAge).catch(() => undefined);
    if (claimed && !claimed.includes(fingerprint))
      fail(new TenderError('UnknownKey', 'the key of this connection has been removed'));
  }

  async function keepChecking(): Promise<void> {
    for (;;) {
      await delay(clock, RECHECK_INTERVAL, over.signal);
      if (over.signal.aborted) return;
      await checkKey(RECHECK_INTERVAL);
    }
  }

  const reserve: Reserve = () => {
    if (channels >= MAX_CHANNELS) return undefined;
    channels++;
    return () => void channels--;
  };

  function dismiss(): void {
    const why = gateway.signal.aborted ? 'the gateway has stopped' : 'your access to this gateway has ended';
    fail(new TenderError('NotAdmitted', why));
  }

  closed.addEventListener('abort', () => over.abort());
  member.gone.addEventListener('abort', dismiss);
  over.signal.addEventListener('abort', () => member.gone.removeEventListener('abort', dismiss));
  if (closed.aborted) over.abort();
  if (member.gone.aborted) dismiss();
  void keepChecking();

  const reached = reachMachine(shared, login, over.signal, say).then((guest) => {
    guest.lost.catch(fail);
    enforceWindows(guest.client, guest.socket);
    pace(guest.socket, guest.client, guest.socket);
    pace(guest.socket, client, socket);
    pace(socket, guest.client, guest.socket);
    return guest;
  }, fail);

  carryForwards(client, reached, reserve);
  client.on('session', (accept, reject) => {
    const free = reserve();
    if (!free) return reject();
    const session = accept().once('close', free);
    carrySession(session, async (listener) => {
      listeners.add(listener);
      session.once('close', () => listeners.delete(listener));
      for (const text of unheard.splice(0)) listener.say(text);
      // A shared connection can begin a session long after it logged in.
      if (sessions++ > 0) await checkKey();
      const guest = await reached;
      if (failure === undefined) return guest;
      return void listener.fail(failure);
    });
  });
}
