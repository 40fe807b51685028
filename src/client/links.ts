import type { Bid } from '../kinds/bid.ts';
import type { Cluster } from '../kinds/cluster.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import type { ComputeVM } from '../kinds/compute-vm.ts';
import { isFinished } from '../kinds/contract-phase.ts';
import type { AnyInfra } from '../kinds/infra.ts';
import type { Exposure } from '../kinds/ingress.ts';
import type { Resource } from '../kinds/kind.ts';
import type { ClusterLink, Node, NodeClaim } from '../kinds/node.ts';
import type { Api } from './api.ts';
import { kindNamed } from './kinds.ts';
import { contractsOf, Objects, objectsOf } from './objects.ts';

// Written as a method, so that each function can take its own kind.
type Links = { of(api: Api, object: Resource): Promise<(Resource | undefined)[]> }['of'];

/** Where `why` goes on to from an object of each kind. */
const LINKS: Record<string, Links> = {
  Cluster: linkAndNodes,
  Node: claim,
  NodeClaim: contractOfClaim,
  Infra: contractsOfEntries,
  EphemeralInfra: contractsOfEntries,
  ComputeContract: async (api, contract: ComputeContract) => [
    ...(await winningBid(api, contract)),
    ...(await brokenExposures(api, contract)),
  ],
  Requester: exposuresOf,
  Bidder: exposuresOf,
  GuestControlPlane: exposuresOf,
  Bid: machineSold,
  ComputeVM: backend,
};

/** The objects that this one leads to, as far as they are in this home. */
export async function linksOf(api: Api, object: Resource): Promise<Resource[]> {
  const links = (await LINKS[object.kind]?.(api, object)) ?? [];
  return links.filter((link) => link !== undefined);
}

async function linkAndNodes(api: Api, { metadata }: Cluster) {
  const lists = ['clusterlinks', 'nodes'].map((plural) =>
    objectsOf<ClusterLink | Node>(api, plural, metadata.namespace).list(),
  );
  return (await Promise.all(lists))
    .flatMap(({ items }) => items)
    .filter(({ spec }) => spec.clusterRef.name === metadata.name);
}

async function claim(api: Api, { metadata }: Node) {
  return [await objectsOf(api, 'nodeclaims', metadata.namespace).find(metadata.name)];
}

async function contractOfClaim(api: Api, { metadata, status }: NodeClaim) {
  return [status.infra && (await contractsOf(api, metadata.namespace).find(status.infra.computeContract))];
}

function contractsOfEntries(api: Api, { metadata, status }: AnyInfra) {
  const names = status.contracts?.flatMap(({ computeContract }) => computeContract ?? []) ?? [];
  return Promise.all(names.map((name) => contractsOf(api, metadata.namespace).find(name)));
}

async function winningBid(api: Api, { status }: ComputeContract) {
  const name = status.contract?.bid?.uri.split('/').at(-1);
  return name ? (await objectsOf<Bid>(api, 'bids').list({ name, allWorkspaces: true })).items : [];
}

async function exposuresOf(api: Api, { kind, metadata }: Resource) {
  const { items } = await objectsOf<Exposure>(api, 'exposures', metadata.namespace).list();
  return items.filter(({ spec: { componentRef: ref } }) => ref.kind === kind && ref.name === metadata.name);
}

/** While one is down, no bid, event or call for secrets gets through. */
async function brokenExposures(api: Api, contract: ComputeContract) {
  if (isFinished(contract)) return [];
  const { items } = await objectsOf<Exposure>(api, 'exposures', contract.metadata.namespace).list();
  return items.filter(
    ({ spec, status }) => spec.componentRef.kind === 'Requester' && !spec.suspend && !status.ready,
  );
}

async function machineSold(api: Api, { metadata }: Bid) {
  return [await objectsOf(api, 'computevms', metadata.namespace).find(metadata.name)];
}

async function backend(api: Api, { metadata, spec }: ComputeVM) {
  const kind = await kindNamed(api, spec.backendRef.kind).catch(() => undefined);
  return [kind && (await new Objects(api, kind, metadata.namespace).find(spec.backendRef.name))];
}
