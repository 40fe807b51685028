import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { TenderError } from '../host/errors.ts';
import type { StagedArchive } from '../host/image-archive.ts';
import { isStopped, reasonOf } from '../kinds/cluster-phase.ts';
import type { Cluster } from '../kinds/cluster.ts';
import type { Grant } from '../kinds/local-api.ts';
import { API_VERSION } from '../kinds/names.ts';
import type { Node } from '../kinds/node.ts';
import type { Api } from './api.ts';
import { type Objects, objectsOf } from './objects.ts';

export type ClusterOptions = Partial<Omit<Cluster['spec'], 'running' | 'preload'>> & {
  /** Image archives that have passed `checkArchive`, each with the name to show for it. */
  preload?: { name: string; file: string }[];
};

type OnWait = (object: Cluster | Node) => void;

export function clustersOf(api: Api, workspace?: string): Objects<Cluster> {
  return objectsOf(api, 'clusters', workspace);
}

export async function liveClusters(api: Api): Promise<Cluster[]> {
  return (await clustersOf(api).list({ allWorkspaces: true })).items.filter((cluster) => !isStopped(cluster));
}

export async function createCluster(
  api: Api,
  name: string,
  options: ClusterOptions,
  annotations?: Record<string, string>,
): Promise<Cluster> {
  const { preload: files = [], ...limits } = options;
  const staged: StagedArchive[] = [];
  try {
    for (const { file } of files) {
      api.home.prepare();
      staged.push(
        await (await import('../host/image-archive.ts')).stageArchive(file, api.home.path('images')),
      );
    }
    const preload = staged.map(({ sha256 }, index) => ({ name: files[index]?.name, sha256 }));
    const spec = { running: true, ...limits, preload };
    const cluster = await clustersOf(api).create({
      apiVersion: API_VERSION,
      kind: 'Cluster',
      metadata: { name, annotations },
      spec,
    });
    await Promise.all(staged.map((archive) => archive.publish()));
    return cluster;
  } finally {
    await Promise.all(staged.map((archive) => archive.discard()));
  }
}

/** The names of the archives that the cluster preloads and the home lacks. */
export function missingArchives(api: Api, { spec }: Cluster): string[] {
  return spec.preload
    .filter(({ sha256 }) => !existsSync(join(api.home.path('images'), `${sha256}.tar`)))
    .map(({ name }) => name);
}

/** Resolves once a pod can be created. Throws, with the reason, if the control plane fails to start. */
export async function untilReady(api: Api, cluster: Cluster, onWait?: OnWait): Promise<Cluster> {
  const { name } = cluster.metadata;
  for await (const state of clustersOf(api).follow(cluster)) {
    const [reason, { phase, message, next }] = [reasonOf(state), state.status];
    if (!reason) continue;
    if (phase === 'Ready') return state;
    if (phase !== 'Initializing')
      throw new TenderError(reason, `the cluster "${name}" is not ready: ${message}`, { next });
    onWait?.(state);
  }
  throw new TenderError('NotFound', `the cluster "${name}" was deleted meanwhile`);
}

export function setRunning(api: Api, { metadata }: Cluster, running: boolean): Promise<Cluster> {
  const patch = { metadata: { uid: metadata.uid }, spec: { running } };
  return clustersOf(api, metadata.namespace).patch(metadata.name, patch);
}

/** Resolves once its processes and its nodes are gone. */
export async function stopCluster(api: Api, cluster: Cluster, onWait?: OnWait): Promise<void> {
  const { namespace, name } = cluster.metadata;
  for await (const state of clustersOf(api, namespace).follow(await setRunning(api, cluster, false))) {
    if (isStopped(state)) break;
    if (state.spec.running)
      throw new TenderError('Conflict', `the cluster "${name}" was started again meanwhile`);
  }
  await untilNoNodes(api, cluster, onWait);
}

export async function deleteCluster(api: Api, cluster: Cluster, onWait?: OnWait): Promise<void> {
  await clustersOf(api, cluster.metadata.namespace).delete(cluster, onWait);
  await untilNoNodes(api, cluster, onWait);
}

async function untilNoNodes(api: Api, { metadata }: Cluster, onWait?: OnWait): Promise<void> {
  const nodes = objectsOf<Node>(api, 'nodes', metadata.namespace);
  for (;;) {
    const node = (await nodes.list()).items.find(({ spec }) => spec.clusterRef.name === metadata.name);
    if (!node) return;
    for await (const state of nodes.follow(node)) onWait?.(state);
  }
}

export function issueKubeconfig(
  api: Api,
  cluster: string,
  ttlSeconds: number,
): Promise<Grant & { kubeconfig: string }> {
  return api.json(api.local('clusters', cluster, 'kubeconfigs'), { method: 'POST', body: { ttlSeconds } });
}

export function listKubeconfigs(api: Api, cluster: string): Promise<{ items: Grant[] }> {
  return api.json(api.local('clusters', cluster, 'kubeconfigs'));
}

export async function revokeKubeconfig(api: Api, cluster: string, id: string): Promise<void> {
  await api.json(api.local('clusters', cluster, 'kubeconfigs', id), { method: 'DELETE' });
}
