import type { Bid } from '../kinds/bid.ts';
import type { BidderAnswer, ComputeContract } from '../kinds/compute-contract.ts';
import type { ComputeVM } from '../kinds/compute-vm.ts';
import type { Event } from '../kinds/event.ts';
import type { Condition } from '../kinds/fields.ts';
import type { Resource } from '../kinds/kind.ts';
import type { Api } from './api.ts';
import { kindNamed } from './kinds.ts';
import { Objects, objectsOf } from './objects.ts';

/** What one object has to say about its state. */
export interface Account {
  kind: string;
  name: string;
  phase?: string;
  reason?: string;
  message?: string;
  next?: string;
  /** The finalizers that hold it, if it is being deleted. */
  deleting?: string[];
  /** When each step of a rental was done. */
  timeline?: Record<string, string>;
  bids?: BidderAnswer[];
  warnings?: string[];
  events: Pick<Event, 'reason' | 'message' | 'count' | 'lastTimestamp'>[];
}

type Explained = Resource & {
  status?: Pick<Account, 'phase' | 'reason' | 'message' | 'next'> & { conditions?: Condition[] };
};

/** The object's own account, then those of the objects that it leads to, as far as they are in this home. */
export async function explain(api: Api, object: Resource): Promise<Account[]> {
  const events = await new Objects<Event>(api, { apiVersion: 'v1', plural: 'events' }).list({
    allWorkspaces: true,
  });
  const accounts: Account[] = [];
  for (let link: Resource | undefined = object; link; link = await nextLink(api, link)) {
    accounts.push(accountOf(link, events.items));
  }
  return accounts;
}

async function nextLink(api: Api, object: Resource): Promise<Resource | undefined> {
  const { namespace, name } = object.metadata;
  switch (object.kind) {
    case 'ComputeContract': {
      const bid = (object as ComputeContract).status.contract?.bid;
      const query = { name: bid?.uri.split('/').at(-1), allWorkspaces: true };
      return bid && (await objectsOf<Bid>(api, 'bids').list(query)).items[0];
    }
    case 'Bid':
      return objectsOf(api, 'computevms', namespace).find(name);
    case 'ComputeVM': {
      const { backendRef } = (object as ComputeVM).spec;
      const kind = await kindNamed(api, backendRef.kind).catch(() => undefined);
      return kind && new Objects(api, kind, namespace).find(backendRef.name);
    }
    default:
      return undefined;
  }
}

function accountOf(object: Explained, events: Event[]): Account {
  const { kind, metadata, status = {} } = object;
  const { bids, contract } = kind === 'ComputeContract' ? (object as ComputeContract).status : {};
  return {
    kind,
    name: metadata.name,
    phase: status.phase,
    reason: status.reason ?? status.conditions?.[0]?.reason,
    message: status.message,
    next: status.next,
    deleting: metadata.deletionTimestamp ? metadata.finalizers : undefined,
    timeline: contract?.timestamps,
    bids,
    warnings: contract?.warnings,
    events: events
      .filter(({ involvedObject }) => involvedObject.uid === metadata.uid)
      .map(({ reason, message, count, lastTimestamp }) => ({ reason, message, count, lastTimestamp })),
  };
}
