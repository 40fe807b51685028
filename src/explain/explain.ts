import type { Bid } from '../kinds/bid.ts';
import { describeSkew } from '../kinds/clocks.ts';
import type { Cluster } from '../kinds/cluster.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import type { Event } from '../kinds/event.ts';
import type { Condition } from '../kinds/fields.ts';
import type { AnyInfra } from '../kinds/infra.ts';
import type { Resource } from '../kinds/kind.ts';
import { describeLease } from '../kinds/lease-terms.ts';
import type { Bidder } from '../kinds/parties.ts';
import type { Account } from '../kinds/why.ts';
import { linksOf } from './links.ts';
import type { Reader } from './reader.ts';
import { whyUnattended } from './replicas.ts';

type Explained = Resource & {
  status?: Pick<Account, 'phase' | 'reason' | 'message' | 'next'> & { conditions?: Condition[] };
};

/** The object's own account, then those of the objects that it leads to, depth first. None appears twice. */
export async function explain(reader: Reader, object: Resource): Promise<Account[]> {
  const [events, replicas] = await Promise.all([reader.list<Event>('events'), reader.replicas()]);
  const accounts = new Map<string, Account>();
  const peers = new Map<string, string[]>();
  async function visit(link: Resource, depth: number): Promise<void> {
    if (accounts.has(link.metadata.uid)) return;
    const unattended = replicas && whyUnattended(link, replicas);
    accounts.set(link.metadata.uid, { ...accountOf(link, depth, events), unattended });
    const dids = peersOf(link);
    if (dids) peers.set(link.metadata.uid, dids);
    for (const next of await linksOf(reader, link)) await visit(next, depth + 1);
  }
  await visit(object, 0);
  // An explanation is worth having without the clocks.
  const readings = peers.size > 0 ? await reader.clocks([...peers.values()].flat()).catch(() => []) : [];
  const off = readings.filter(({ skewMs }) => describeSkew(skewMs));
  return [...accounts].map(([uid, account]) => {
    const dids = peers.get(uid);
    const clocks = dids && off.filter(({ role, name }) => role === 'pds' || dids.includes(name));
    return clocks?.length ? { ...account, clocks } : account;
  });
}

/** The other parties of an object that acts on the market. Undefined for one that does not. */
function peersOf(object: Resource): string[] | undefined {
  if (object.kind === 'Bid') return [(object as Bid).spec.requesterDid];
  if (object.kind !== 'ComputeContract')
    return ['Bidder', 'Requester'].includes(object.kind) ? [] : undefined;
  const { contract, bids = [] } = (object as ComputeContract).status;
  return contract?.winner ? [contract.winner.did] : bids.map(({ did }) => did);
}

function accountOf(object: Explained, depth: number, events: Event[]): Account {
  const { kind, metadata, status = {} } = object;
  const { bids, contract } = kind === 'ComputeContract' ? (object as ComputeContract).status : {};
  const { scaler } = kind === 'Cluster' ? (object as Cluster).status : {};
  return {
    kind,
    name: metadata.name,
    depth,
    phase: status.phase,
    reason: status.reason ?? status.conditions?.[0]?.reason,
    message: status.message,
    next: status.next,
    deleting: metadata.deletionTimestamp ? metadata.finalizers : undefined,
    timeline: contract?.timestamps,
    ends: contract && describeLease(object as ComputeContract),
    bids,
    entries: ['Infra', 'EphemeralInfra'].includes(kind) ? (object as AnyInfra).status.contracts : undefined,
    scaler: scaler && {
      waiting: scaler.waiting,
      notices: scaler.notices,
      backoffUntil: scaler.backoffUntil,
      denials: scaler.denials,
    },
    warnings: contract?.warnings,
    sandbox: contract?.sandbox,
    backends: kind === 'Bidder' ? (object as Bidder).status.backends : undefined,
    drained: kind === 'Bidder' ? (object as Bidder).spec.suspendParticipation : undefined,
    events: events
      .filter(({ involvedObject }) => involvedObject.uid === metadata.uid)
      .map(({ reason, message, count, lastTimestamp }) => ({ reason, message, count, lastTimestamp })),
  };
}
