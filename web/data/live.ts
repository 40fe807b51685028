import { useEffect, useState } from 'preact/hooks';
import type { LiveMessage, Objects, Plural } from '../../src/kinds/console.ts';
import type { Sales } from '../../src/kinds/sales.ts';
import { type Feed, follow } from './feed.ts';
import { useValue, Value } from './value.ts';

const unknown = <T>() => new Value<T[] | undefined>(undefined);

const lists: { [P in Plural]: Value<Objects[P][] | undefined> } = {
  computecontracts: unknown(),
  infras: unknown(),
  ephemeralinfras: unknown(),
  clusters: unknown(),
  nodes: unknown(),
  nodeclaims: unknown(),
};

/** While this is true, the lists are as they were last seen. */
export const connectionLost = new Value(false);

type Item = Objects[Plural];

const compare = (a: string, b: string) => Number(a > b) - Number(a < b);
const newestFirst = ({ metadata: a }: Item, { metadata: b }: Item) =>
  compare(b.creationTimestamp, a.creationTimestamp) || compare(a.name, b.name);

function take(message: LiveMessage): void {
  if (connectionLost.current) connectionLost.set(false);
  if (message.type === 'sales') return;
  const list: Value<Item[] | undefined> = lists[message.kind];
  const items = message.type === 'list' ? message.items : [...(list.current ?? []), ...message.changed];
  const byUid = new Map(items.map((item) => [item.metadata.uid, item]));
  if (message.type === 'changes') for (const uid of message.deletedUids) byUid.delete(uid);
  list.set([...byUid.values()].sort(newestFirst));
}

/** Keeps every list current. Stopping forgets them, so that whoever signs in next sees none of it. */
export function followObjects(): Feed {
  const feed = follow(Object.keys(lists), take, () => connectionLost.set(true));
  return {
    retry: feed.retry,
    stop() {
      feed.stop();
      connectionLost.set(false);
      for (const list of Object.values(lists)) list.set(undefined);
    },
  };
}

/** Lists an object that was just made, so that its page can open before the feed tells of it. */
export function remember<P extends Plural>(plural: P, item: Objects[P]): void {
  const list = lists[plural];
  if (list.current?.every(({ metadata }) => metadata.uid !== item.metadata.uid))
    list.set([item, ...list.current]);
}

/** Live, the newest first. Undefined until they are known. */
export function useObjects<P extends Plural>(plural: P): Objects[P][] | undefined {
  return useValue(lists[plural]);
}

/** Live. For the owner of a home that sells. */
export function useSales(): Sales | undefined {
  const [sales, setSales] = useState<Sales>();
  useEffect(
    () => follow(['sales'], (message) => message.type === 'sales' && setSales(message.sales)).stop,
    [],
  );
  return sales;
}
