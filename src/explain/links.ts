import type { Bid } from '../kinds/bid.ts';
import type { Cluster } from '../kinds/cluster.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import type { ComputeVM } from '../kinds/compute-vm.ts';
import { isFinished } from '../kinds/contract-phase.ts';
import type { AnyInfra } from '../kinds/infra.ts';
import type { Exposure } from '../kinds/ingress.ts';
import type { Resource } from '../kinds/kind.ts';
import type { ClusterLink, Node, NodeClaim } from '../kinds/node.ts';
import type { Reader } from './reader.ts';

// Written as a method, so that each function can take its own kind.
type Links = { of(reader: Reader, object: Resource): Promise<Resource[]> }['of'];

/** Where `why` goes on to from an object of each kind. */
const LINKS: Record<string, Links> = {
  Cluster: linkAndNodes,
  Node: claim,
  NodeClaim: contractOfClaim,
  Infra: contractsOfEntries,
  EphemeralInfra: contractsOfEntries,
  ComputeContract: async (reader, contract: ComputeContract) => [
    ...(await winningBid(reader, contract)),
    ...(await brokenExposures(reader, contract)),
  ],
  Requester: exposuresOf,
  Bidder: exposuresOf,
  GuestControlPlane: exposuresOf,
  Bid: machineSold,
  ComputeVM: backend,
};

/** The objects that this one leads to, as far as they are in this home. */
export async function linksOf(reader: Reader, object: Resource): Promise<Resource[]> {
  return LINKS[object.kind]?.(reader, object) ?? [];
}

async function linkAndNodes(reader: Reader, { metadata }: Cluster) {
  const lists = ['clusterlinks', 'nodes'].map((plural) =>
    reader.list<ClusterLink | Node>(plural, { namespace: metadata.namespace }),
  );
  return (await Promise.all(lists)).flat().filter(({ spec }) => spec.clusterRef.name === metadata.name);
}

async function claim(reader: Reader, { metadata }: Node) {
  return reader.list('nodeclaims', metadata);
}

async function contractOfClaim(reader: Reader, { metadata, status }: NodeClaim) {
  const name = status.infra?.computeContract;
  return name ? reader.list('computecontracts', { namespace: metadata.namespace, name }) : [];
}

async function contractsOfEntries(reader: Reader, { metadata, status }: AnyInfra) {
  const names = status.contracts?.flatMap(({ computeContract }) => computeContract ?? []) ?? [];
  const found = names.map((name) => reader.list('computecontracts', { namespace: metadata.namespace, name }));
  return (await Promise.all(found)).flat();
}

async function winningBid(reader: Reader, { status }: ComputeContract) {
  const name = status.contract?.bid?.uri.split('/').at(-1);
  return name ? reader.list('bids', { name }) : [];
}

async function exposuresOf(reader: Reader, { kind, metadata }: Resource) {
  const items = await reader.list<Exposure>('exposures', { namespace: metadata.namespace });
  return items.filter(({ spec: { componentRef: ref } }) => ref.kind === kind && ref.name === metadata.name);
}

/** While one is down, no bid, event or call for secrets gets through. */
async function brokenExposures(reader: Reader, contract: ComputeContract) {
  if (isFinished(contract)) return [];
  const items = await reader.list<Exposure>('exposures', { namespace: contract.metadata.namespace });
  return items.filter(
    ({ spec, status }) => spec.componentRef.kind === 'Requester' && !spec.suspend && !status.ready,
  );
}

async function machineSold(reader: Reader, { metadata }: Bid) {
  return reader.list('computevms', metadata);
}

async function backend(reader: Reader, { metadata, spec }: ComputeVM) {
  const plural = await reader.pluralOf(spec.backendRef.kind);
  return plural ? reader.list(plural, { namespace: metadata.namespace, name: spec.backendRef.name }) : [];
}
