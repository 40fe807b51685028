// A cluster that starts from the backup of another.
import { existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { hasReason } from '../../host/errors.ts';
import type { Cluster } from '../../kinds/cluster.ts';
import type { Kind, Resource } from '../../kinds/kind.ts';
import { DRAFT_PREFIX, RESTORE_ANNOTATION } from '../../kinds/names.ts';
import type { Store } from '../../store/store.ts';
import { isFinished, Pod, TenantNode } from '../kubernetes.ts';
import { ClusterRoleBinding } from './access.ts';
import { ID_LABEL } from './kubeconfigs.ts';
import { SNAPSHOT } from './snapshot.ts';

/** In a control plane's folder, for as long as its data still speaks of the other cluster's nodes. */
const MARK = 'restored';

/** Moves the snapshot that was unpacked for this cluster, if there is one, into its folder. */
export function takeSnapshot({ metadata }: Cluster, dir: string): void {
  const name = metadata.annotations?.[RESTORE_ANNOTATION];
  if (!name?.startsWith(DRAFT_PREFIX) || name.includes('/')) return;
  const draft = join(dirname(dirname(dir)), name);
  if (existsSync(join(draft, SNAPSHOT)) && !existsSync(join(dir, 'etcd'))) {
    mkdirSync(dir, { recursive: true, mode: 0o700 });
    writeFileSync(join(dir, MARK), '', { flush: true });
    renameSync(join(draft, SNAPSHOT), join(dir, SNAPSHOT));
  }
  rmSync(draft, { recursive: true, force: true });
}

/** Removes the other cluster's nodes, the pods that ran on them and its kubeconfigs' rights. Call it before a scheduler runs. */
export async function forgetForerunner(store: Store, dir: string): Promise<void> {
  if (!existsSync(join(dir, MARK))) return;
  const [nodes, pods, grants] = await Promise.all([
    store.list(TenantNode),
    store.list(Pod),
    store.list(ClusterRoleBinding, { labels: ID_LABEL }),
  ]);
  const remove = async (kind: Kind, items: Resource[]) => {
    for (const { metadata } of items)
      await store.delete(kind, metadata, { gracePeriodSeconds: 0 }).catch(unlessWebhook);
  };
  await remove(TenantNode, nodes.items);
  await remove(
    Pod,
    pods.items.filter((pod) => pod.spec.nodeName && !isFinished(pod)),
  );
  await remove(ClusterRoleBinding, grants.items);
  rmSync(join(dir, MARK));
}

/** A webhook of the cluster's own cannot answer yet. Kubernetes clears up what it holds back, once it can. */
function unlessWebhook(error: unknown): void {
  if (!hasReason(error, 'InternalError') || !error.message.includes('webhook')) throw error;
}
