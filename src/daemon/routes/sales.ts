import { Hono } from 'hono';
import { query } from '../../atproto/xrpc.ts';
import { salesOf } from '../../bidder/sales.ts';
import type { Runtime } from '../../control/runtime.ts';
import { delay, SECOND } from '../../host/clock.ts';
import { MEMBER_WORKSPACE_PATTERN } from '../../kinds/names.ts';
import { Bidder, Requester } from '../../kinds/parties.ts';
import type { Sale, Sales } from '../../kinds/sales.ts';
import type { Party } from '../../market/party.ts';
import type { Components } from '../components.ts';

/** A listing does not wait longer than this for names. */
const PATIENCE = 2 * SECOND;

/** What `tender guests`, `evict`, `drain` and `down` read: the sales of every Bidder in the home. */
export function salesRoutes({ store, clock }: Runtime, components: Components): Hono {
  async function addHandles(items: Sale[]): Promise<void> {
    const party = components.bidder.running()[0]?.instance.party;
    if (!party) return;
    const done = new AbortController();
    const lookups = [...new Set(items.map(({ renter }) => renter.did))].map(async (did) => {
      const handle = await handleOf(party, did).catch(() => undefined);
      for (const { renter } of items) if (renter.did === did) renter.handle = handle;
    });
    await Promise.race([Promise.all(lookups), delay(clock, PATIENCE, done.signal)]);
    done.abort();
  }

  return new Hono().get('/sales', async (c) => {
    const [bidders, requesters] = await Promise.all([store.list(Bidder), store.list(Requester)]);
    const ownDids = requesters.items
      .filter(({ metadata }) => !MEMBER_WORKSPACE_PATTERN.test(metadata.namespace))
      .flatMap(({ status }) => status.did ?? []);
    const all = await Promise.all(bidders.items.map((bidder) => salesOf(store, bidder, ownDids)));
    const shown = all.filter(({ items }, index) => items.length > 0 || !bidders.items[index]?.spec.suspend);
    const items = shown
      .flatMap((each) => each.items)
      .toSorted((a, b) => a.createdAt.localeCompare(b.createdAt));
    if (c.req.query('handles')) await addHandles(items);
    return c.json({ bidders: shown.map(({ stock }) => stock), items } satisfies Sales);
  });
}

/** Anyone's document can claim any handle, so one counts only if our own PDS resolves it to that DID. */
async function handleOf({ directory, http, did: ours }: Party, did: string): Promise<string | undefined> {
  const [document, pds] = await Promise.all([directory.resolve(did), directory.service(ours, 'atproto_pds')]);
  const handle = document?.alsoKnownAs.find((alias) => alias.startsWith('at://'))?.slice('at://'.length);
  if (!handle || !pds) return undefined;
  const reply = await query(http, pds, 'com.atproto.identity.resolveHandle', { handle });
  return (reply as { did?: unknown } | undefined)?.did === did ? handle : undefined;
}
