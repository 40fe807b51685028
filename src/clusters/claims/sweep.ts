import { Controller, type Result } from '../../control/controller.ts';
import { MINUTE } from '../../host/clock.ts';
import { CLUSTER_LABEL, contractNameOf } from '../../infra/names.ts';
import { Cluster } from '../../kinds/cluster.ts';
import { Infra } from '../../kinds/infra.ts';
import { type Key, keyText } from '../../kinds/kind.ts';
import { Node, NodeClaim } from '../../kinds/node.ts';
import { isInService, type NodeContext } from '../context.ts';
import { bundleRef, entryName } from '../names.ts';
import { dropEntries, setPublished } from './node-infra.ts';

const INTERVAL = 5 * MINUTE;

/**
 * Drops the entries that no claim answers for, which releases their machines, and then an Infra that is empty.
 * It also gives the Infra a record for as long as its cluster wants one.
 */
export function entrySweeper({ runtime, vault }: NodeContext): Controller<Infra> {
  const { store, clock } = runtime;
  /** When each Infra's bundles were last looked through, which is too slow to do in every pass. */
  const sweptAt = new Map<string, number>();

  async function isOrphan(key: Key, uid: string): Promise<boolean> {
    const claim = await store.get(NodeClaim, key);
    if (claim?.metadata.uid === uid) return false;
    if (claim) return claim.status.phase !== 'Pending' && claim.status.phase !== 'Adopting';
    // A node that has joined gets a new claim, which decides whether to adopt the rental.
    return !isInService(await store.get(Node, key));
  }

  async function reconcile(infra: Infra): Promise<Result> {
    const { metadata, spec } = infra;
    const { namespace, uid, resourceVersion } = metadata;
    if (metadata.deletionTimestamp || !spec.clusterRef) return;
    if (spec.contracts.length === 0)
      return void (await store.delete(Infra, metadata, { uid, resourceVersion }));

    const orphans: string[] = [];
    for (const { contract, nodeClaimRef } of spec.nodes ?? []) {
      if (!(await isOrphan({ namespace, name: nodeClaimRef.name }, nodeClaimRef.uid))) continue;
      await vault
        .workspace(namespace)
        .remove(bundleRef(contractNameOf(Infra.kind, metadata.name, contract)).path);
      orphans.push(contract);
    }
    if (orphans.length > 0) await dropEntries(store, infra, orphans);
    const cluster = await store.get(Cluster, { namespace, name: spec.clusterRef.name });
    if (cluster) await setPublished(store, infra, cluster.spec.publishInfra ?? false);
    if (Math.abs(clock.now() - (sweptAt.get(keyText(metadata)) ?? 0)) >= INTERVAL) {
      await removeBundles(metadata);
      sweptAt.set(keyText(metadata), clock.now());
    }
    return { after: INTERVAL };
  }

  /** A claim that went without its finalizer, while it had no entry, has left a bundle that nothing else names. */
  async function removeBundles({ namespace, name }: Key): Promise<void> {
    const secrets = vault.workspace(namespace);
    const pathOf = (entry: string) => bundleRef(contractNameOf(Infra.kind, name, entry)).path;
    // In this order, since a claim comes before its bundle.
    const ours = (await secrets.list('contracts')).filter(
      ({ path }) => path === pathOf(/(node-\w+)\/bundle$/.exec(path)?.[1] ?? ''),
    );
    if (ours.length === 0) return;
    const { items } = await store.list(NodeClaim, { namespace });
    const wanted = new Set(items.map(({ metadata }) => pathOf(entryName(metadata.uid))));
    for (const { path } of ours) if (!wanted.has(path)) await secrets.remove(path);
  }

  return new Controller(runtime, Infra, {
    name: 'nodesweep',
    selector: { labels: CLUSTER_LABEL },
    reconcile,
    removed(key) {
      sweptAt.delete(keyText(key));
      return removeBundles(key);
    },
  });
}
