import type { Bid } from '../kinds/bid.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import type { ComputeVM } from '../kinds/compute-vm.ts';
import type { AnyInfra } from '../kinds/infra.ts';
import type { Resource } from '../kinds/kind.ts';
import type { Api } from './api.ts';
import { kindNamed } from './kinds.ts';
import { contractsOf, Objects, objectsOf } from './objects.ts';

// Written as a method, so that each function can take its own kind.
type Links = { of(api: Api, object: Resource): Promise<(Resource | undefined)[]> }['of'];

/** Where `why` goes on to from an object of each kind. */
const LINKS: Record<string, Links> = {
  Infra: contractsOfEntries,
  EphemeralInfra: contractsOfEntries,
  ComputeContract: winningBid,
  Bid: machineSold,
  ComputeVM: backend,
};

/** The objects that this one leads to, as far as they are in this home. */
export async function linksOf(api: Api, object: Resource): Promise<Resource[]> {
  const links = (await LINKS[object.kind]?.(api, object)) ?? [];
  return links.filter((link) => link !== undefined);
}

function contractsOfEntries(api: Api, { metadata, status }: AnyInfra) {
  const names = status.contracts?.flatMap(({ computeContract }) => computeContract ?? []) ?? [];
  return Promise.all(names.map((name) => contractsOf(api, metadata.namespace).find(name)));
}

async function winningBid(api: Api, { status }: ComputeContract) {
  const name = status.contract?.bid?.uri.split('/').at(-1);
  return name ? (await objectsOf<Bid>(api, 'bids').list({ name, allWorkspaces: true })).items : [];
}

async function machineSold(api: Api, { metadata }: Bid) {
  return [await objectsOf(api, 'computevms', metadata.namespace).find(metadata.name)];
}

async function backend(api: Api, { metadata, spec }: ComputeVM) {
  const kind = await kindNamed(api, spec.backendRef.kind).catch(() => undefined);
  return [kind && (await new Objects(api, kind, metadata.namespace).find(spec.backendRef.name))];
}
