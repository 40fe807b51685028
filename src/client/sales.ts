import { SECOND, timestamp } from '../host/clock.ts';
import { TenderError } from '../host/errors.ts';
import type { Bid } from '../kinds/bid.ts';
import type { Invitation } from '../kinds/invitation.ts';
import { LOCAL_API } from '../kinds/local-api.ts';
import type { Bidder } from '../kinds/parties.ts';
import type { Sale, Sales, Stock } from '../kinds/sales.ts';
import type { StateSync } from '../kinds/state-sync.ts';
import type { Api } from './api.ts';
import { objectsOf } from './objects.ts';

/** How long a guest that is gone waits for the word of its end to go out. The daemon keeps trying after that. */
const TELLING_TIME = 10 * SECOND;
const NAMING_TIME = 2 * SECOND;

/** With `names`, renters get those that can be found in a moment. */
export async function salesOf(api: Api, { names = false } = {}): Promise<Sales> {
  const sales = await api.json<Sales>(`${LOCAL_API}/sales${names ? '?handles=true' : ''}`);
  if (!names || sales.items.every(({ renter }) => renter.own)) return sales;
  // Only a private market has any.
  const { items } = await api
    .json<{ items: Invitation[] }>(`${LOCAL_API}/invitations`, { signal: AbortSignal.timeout(NAMING_TIME) })
    .catch(() => ({ items: [] }));
  const ours = items.filter(({ inviter }) => sales.bidders.some(({ did }) => did === inviter));
  for (const { renter } of sales.items)
    renter.invitedAs = ours.find(({ member }) => member === renter.did)?.label;
  return sales;
}

/** Ends a guest, and resolves once it is gone: to whether its signed termination is in our repo yet. */
export async function evict(api: Api, sale: Sale): Promise<boolean> {
  const bids = objectsOf<Bid>(api, 'bids', sale.namespace);
  const bid = await bids.get(sale.name);
  if (!bid.spec.release)
    await bids.patch(sale.name, { spec: { release: { requestedAt: timestamp(Date.now()) } } });
  return untilGone(api, sale);
}

/** Resolves once the guest is gone: to whether its signed termination is in our repo yet. */
export async function untilGone(api: Api, { namespace, name }: Sale): Promise<boolean> {
  const bids = objectsOf<Bid>(api, 'bids', namespace);
  const bid = await bids.find(name);
  if (!bid) return true;
  for await (const { status } of bids.follow(bid)) if (status.finishedAt) break;

  const messages = objectsOf<StateSync>(api, 'statesyncs', namespace);
  const unsent = (await messages.list()).items.filter(
    ({ metadata, status }) =>
      status.phase !== 'Acked' && metadata.ownerReferences?.[0]?.uid === bid.metadata.uid,
  );
  const late = AbortSignal.timeout(TELLING_TIME);
  try {
    for (const message of unsent)
      for await (const { status } of messages.follow(message, late)) if (status.acked) break;
    return true;
  } catch (error) {
    if (late.aborted) return false;
    throw error;
  }
}

/** Resolves once the Bidder acts on it. One that is down does so when it starts. */
export async function setDrained(api: Api, { namespace, name }: Stock, drained: boolean): Promise<void> {
  const bidders = objectsOf<Bidder>(api, 'bidders', namespace);
  const changed = await bidders.patch(name, { spec: { suspendParticipation: drained || null } });
  for await (const { status } of bidders.followFrom(changed))
    if ((status.observedGeneration ?? 0) >= changed.metadata.generation) return;
  throw new TenderError('NotFound', `the bidder "${name}" was deleted`);
}
