import type { WebSocket } from 'ws';
import { Cache } from '../../control/cache.ts';
import { delay } from '../../host/clock.ts';
import { Bid } from '../../kinds/bid.ts';
import { ComputeVM } from '../../kinds/compute-vm.ts';
import type { Kind, Resource } from '../../kinds/kind.ts';
import { Bidder } from '../../kinds/parties.ts';
import type { Selector } from '../../store/store.ts';
import type { Premises } from '../context.ts';
import type { Caller } from './caller.ts';
import { kindOf } from './objects.ts';
import { expectOwner, salesOf } from './selling.ts';

/** The least time between two messages about one kind. */
const BATCH_MS = 50;
const SALES_BATCH_MS = 250;
/** A reader that is further behind gets the list again. */
const MAX_BEHIND = 2000;

type Socket = Pick<WebSocket, 'send'>;

/**
 * Throws unless the caller may follow `kinds`. The function that it returns tells a socket of them until `signal` aborts.
 * A message waits for the last to be written, and tells only of each object's latest state, so a slow reader costs no more.
 */
export function liveFeed(premises: Premises, caller: Caller, kinds: string[], maxBehind = MAX_BEHIND) {
  const runtime = { ...premises.runtime, store: caller.store };
  const wanted = new Set(kinds);
  const wantsSales = wanted.delete('sales');
  if (wantsSales) expectOwner(caller);
  const followed = [...wanted].map(kindOf);

  return async (socket: Socket, signal: AbortSignal): Promise<void> => {
    const send = (message: object) => new Promise((resolve) => socket.send(JSON.stringify(message), resolve));

    async function open(kind: Kind, selector?: Selector): Promise<Cache<Resource>> {
      signal.throwIfAborted();
      const cache = new Cache(runtime, kind, selector);
      signal.addEventListener('abort', () => cache.stop());
      await cache.start();
      return cache;
    }

    async function tellOf(kind: Kind): Promise<void> {
      const cache = await open(kind, { namespace: caller.workspace });
      /** By uid, and undefined for one that has gone. No map at all means that the list is due. */
      let news: Map<string, Resource | undefined> | undefined;
      cache.listen((_, now, before) => {
        if (before) news?.set(before.metadata.uid, undefined);
        if (now) news?.set(now.metadata.uid, now);
        if (news && news.size > maxBehind) news = undefined;
      });
      while (!signal.aborted) {
        const told = news && [...news];
        news = new Map();
        const message = told
          ? {
              type: 'changes',
              changed: told.flatMap(([, object]) => object ?? []),
              deletedUids: told.flatMap(([uid, object]) => (object ? [] : uid)),
            }
          : { type: 'list', items: cache.values() };
        await send({ ...message, kind: kind.plural });
        await delay(runtime.clock, BATCH_MS, signal);
        await cache.until(() => news?.size !== 0);
      }
    }

    async function tellOfSales(): Promise<void> {
      const caches = await Promise.all([Bid, Bidder, ComputeVM].map((kind) => open(kind)));
      let wake = () => {};
      for (const cache of caches) cache.listen(() => wake());
      signal.addEventListener('abort', () => wake());
      while (!signal.aborted) {
        const changed = new Promise<void>((resolve) => (wake = resolve));
        await send({ type: 'sales', sales: await salesOf(premises) });
        await Promise.all([changed, delay(runtime.clock, SALES_BATCH_MS, signal)]);
      }
    }

    await Promise.all([...followed.map(tellOf), wantsSales && tellOfSales()]);
  };
}
