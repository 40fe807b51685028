import { setTimeout as pause } from 'node:timers/promises';
import { LOCAL_API } from '../kinds/local-api.ts';
import type { Api } from './api.ts';

const RETRY_DELAY = 250;

export interface Session {
  id: string;
  close(): void;
}

/**
 * A connection that stays open for as long as this process wants its machine. The daemon releases a contract
 * that names the session when the connection closes, so not even `kill -9` leaks one. It keeps no process alive.
 */
export async function openSession(api: Api): Promise<Session> {
  // It is no secret, and node:crypto would hold up the request by its loading.
  const id = [Math.random(), Math.random()].map((part) => part.toString(36).slice(2, 10)).join('');
  const closing = new AbortController();
  const { signal } = closing;
  const attach = async (passive: boolean) => {
    const { socket, values } = await api.lines(`${LOCAL_API}/sessions/${id}`, { signal, passive });
    socket.unref();
    return values;
  };

  async function keep(first: AsyncIterable<unknown>): Promise<void> {
    // A daemon that was told to stop says so, and is left stopped. One that died is started again.
    let stopped = false;
    for (let values: AsyncIterable<unknown> | undefined = first; !signal.aborted; values = undefined) {
      try {
        values ??= await attach(stopped);
        stopped = false;
        for await (const _ of values) stopped = true;
      } catch {
        await pause(RETRY_DELAY, undefined, { ref: false });
      }
    }
  }

  void keep(await attach(false));
  return { id, close: () => closing.abort() };
}
