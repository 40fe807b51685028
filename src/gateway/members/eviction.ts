import { Cluster } from '../../kinds/cluster.ts';
import { ComputeContract } from '../../kinds/compute-contract.ts';
import { isFinished, isOver } from '../../kinds/contract-phase.ts';
import { EphemeralInfra, Infra } from '../../kinds/infra.ts';
import { type Kind, ownerKey, type Resource } from '../../kinds/kind.ts';
import { GROUP } from '../../kinds/names.ts';
import { type Store, unlessGone } from '../../store/store.ts';

const WRITE = { manager: `${GROUP}/gateway` };

/**
 * Gives back all that a workspace rents, and says whether that is done. It can be repeated.
 * Clusters are stopped and keep their data, unless the workspace is to be `emptied`.
 */
export async function evict(
  store: Store,
  namespace: string,
  { emptied }: { emptied: boolean },
): Promise<boolean> {
  const all = async <T extends Resource>(kind: Kind<T>) => (await store.list(kind, { namespace })).items;
  const [clusters, contracts] = [await all(Cluster), await all(ComputeContract)];
  // A cluster's own Infra goes with its nodes.
  const infras = (await all(Infra)).filter(({ spec }) => !spec.clusterRef);
  const ephemeral = await all(EphemeralInfra);
  const loose = contracts.filter((each) => !ownerKey(each));

  for (const { metadata } of infras) await store.delete(Infra, metadata);
  for (const { metadata } of ephemeral) await store.delete(EphemeralInfra, metadata);
  if (emptied) {
    for (const { metadata } of clusters) await store.delete(Cluster, metadata);
    for (const { metadata } of loose) await store.delete(ComputeContract, metadata);
  } else {
    for (const { metadata } of clusters.filter(({ spec }) => spec.running))
      await store.patch(Cluster, metadata, { spec: { running: false } }, WRITE).catch(unlessGone);
    for (const { metadata } of loose.filter((each) => !isFinished(each) && !each.spec.release))
      await store.patch(ComputeContract, metadata, { spec: { release: true } }, WRITE).catch(unlessGone);
  }
  const left = emptied
    ? [...clusters, ...contracts]
    : [...clusters.filter(({ spec }) => spec.running), ...contracts.filter((each) => !isOver(each))];
  return infras.length + ephemeral.length + left.length === 0;
}
