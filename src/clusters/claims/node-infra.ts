import { isDeepStrictEqual } from 'node:util';
import { deniedBy } from '../../infra/child.ts';
import type { Cluster } from '../../kinds/cluster.ts';
import { USUAL_READY_SECONDS } from '../../kinds/compute-contract.ts';
import { Infra } from '../../kinds/infra.ts';
import { GROUP } from '../../kinds/names.ts';
import type { NodeClaim } from '../../kinds/node.ts';
import { NODE_USER_DATA } from '../../machines/node.ts';
import { retryOnConflict, type Store } from '../../store/store.ts';
import { clusterKeyOf } from '../context.ts';
import { bundleRef, infraKey, labelsFor } from '../names.ts';

// All of a cluster's claims write to one Infra, so each edit is made on the version that was read.

const WRITE = { manager: `${GROUP}/nodeclaim` };

/** Where a claim's rental is declared. */
export type Place = NonNullable<NodeClaim['status']['infra']>;

type Spec = Infra['spec'];

/** Resolves to whether the entry is there. An Infra that is being deleted takes none, and wakes its claims when it has gone. */
export function declareEntry(
  store: Store,
  claim: NodeClaim,
  place: Place,
  { isolation, joinTimeoutSeconds, nodeTtlSeconds, bidderDids, denyBidderDids }: Cluster['spec'],
): Promise<boolean> {
  const { clusterRef, nodeName, size } = claim.spec;
  const cluster = clusterKeyOf(claim);
  const { contract } = place;
  const entry = {
    name: contract,
    state: 'Requested' as const,
    vmName: nodeName,
    ...size,
    isolation,
    // An emulated VM can need longer than a contract's usual time.
    vmReadyTimeoutSec: joinTimeoutSeconds > USUAL_READY_SECONDS ? joinTimeoutSeconds : undefined,
    ttlSeconds: nodeTtlSeconds,
    bidderDids,
    denyBidderDids: deniedBy(denyBidderDids, claim.spec.denyBidderDids),
    userData: NODE_USER_DATA,
  };
  const node = { contract, nodeClaimRef: refTo(claim), nodeJoin: { clusterRef } };
  const secret = { contract, secretsRef: bundleRef(place.computeContract) };

  return retryOnConflict(async () => {
    const infra = await store.get(Infra, infraKey(cluster));
    if (infra?.spec.contracts.some(({ name }) => name === contract)) return true;
    if (infra?.metadata.deletionTimestamp) return false;
    const { contracts = [], nodes = [], secrets = [] } = infra?.spec ?? {};
    const spec = {
      clusterRef,
      contracts: [...contracts, entry],
      nodes: [...nodes, node],
      secrets: [...secrets, secret],
    };
    if (infra) await replaceSpec(store, infra, spec as Spec);
    else
      await store.create(
        Infra,
        { metadata: { ...infraKey(cluster), labels: labelsFor(cluster) }, spec },
        WRITE,
      );
    return true;
  });
}

/** Resolves to the Infra as it then is. */
export function releaseEntry(
  store: Store,
  claim: NodeClaim,
  { contract }: Place,
): Promise<Infra | undefined> {
  return edit(store, claim, ({ contracts }) => ({
    contracts: contracts.map((entry) => (entry.name === contract ? { ...entry, state: 'Released' } : entry)),
  }));
}

/** Makes an entry whose claim was lost this claim's. */
export async function takeOverEntry(store: Store, claim: NodeClaim, { contract }: Place): Promise<void> {
  await edit(store, claim, ({ nodes }) => ({
    nodes: nodes?.map((node) =>
      node.contract === contract ? { ...node, nodeClaimRef: refTo(claim) } : node,
    ),
  }));
}

/** The Infra releases what still runs under an entry that is dropped. */
export async function dropEntries(store: Store, infra: Infra, names: string[]): Promise<void> {
  const { contracts, nodes, secrets } = infra.spec;
  await replaceSpec(store, infra, {
    contracts: contracts.filter(({ name }) => !names.includes(name)),
    nodes: nodes?.filter(({ contract }) => !names.includes(contract)),
    secrets: secrets?.filter(({ contract }) => !names.includes(contract)),
  });
}

export async function setPublished(store: Store, { metadata, spec }: Infra, wanted: boolean): Promise<void> {
  if (wanted === (spec.record !== undefined)) return;
  const record = wanted ? { sync: 'Publish' as const } : null;
  await store.patch(Infra, metadata, { metadata: { uid: metadata.uid }, spec: { record } }, WRITE);
}

function edit(
  store: Store,
  claim: NodeClaim,
  change: (spec: Spec) => Partial<Spec>,
): Promise<Infra | undefined> {
  return retryOnConflict(async () => {
    const infra = await store.get(Infra, infraKey(clusterKeyOf(claim)));
    if (!infra || infra.metadata.deletionTimestamp) return infra;
    const spec = { ...infra.spec, ...change(infra.spec) };
    return isDeepStrictEqual(spec, infra.spec) ? infra : replaceSpec(store, infra, spec);
  });
}

function replaceSpec(store: Store, { metadata }: Infra, spec: Spec): Promise<Infra> {
  return store.patch(
    Infra,
    metadata,
    { metadata: { resourceVersion: metadata.resourceVersion }, spec },
    WRITE,
  );
}

function refTo({ metadata: { name, uid } }: NodeClaim) {
  return { name, uid };
}
