import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { KINDS } from '../../src/kinds/all.ts';
import { startKubeApiServer } from './kube-apiserver.ts';
import { checkout, newUser } from './tender.ts';

export const NAMESPACE = 'tender-system';

/** The objects that `tender manifests` prints. */
export function manifests(...args) {
  const argv = [join(checkout, 'dist/tender.cjs'), 'manifests', ...args, '-o', 'json'];
  return JSON.parse(execFileSync(process.execPath, argv, { encoding: 'utf8', maxBuffer: 1 << 24 })).items;
}

/**
 * A real API server with Tender's CRDs and RBAC, and no controller manager. The caller stops it, after its homes.
 *
 *     const kube = await startInstalled();
 *     const [one, two] = [await homeOn(kube), await homeOn(kube)];
 */
export async function startInstalled() {
  const kube = await startKubeApiServer();
  try {
    await kube.apply(...manifests('crds', 'rbac'));
    const token = await kube.tokenFor(NAMESPACE, 'tender');
    /** `account` is a kubeconfig with the generated rights and no others. */
    return { ...kube, token, account: kube.kubeconfigFor({ token }, { namespace: NAMESPACE }) };
  } catch (error) {
    await kube.stop();
    throw error;
  }
}

/** A `newUser` whose daemon runs on that server. `flags` go to `tender up`. */
export async function homeOn(kube, { flags = [], ...options } = {}) {
  const user = newUser(options);
  await user.ok(['up', '--kubeconfig', kube.account, ...flags]);
  return user;
}

/** Deletes all of Tender's objects, and what its replicas agree by. No daemon may be running. */
export async function empty(kube) {
  await Promise.all(
    KINDS.map(async (kind) => {
      for (const { metadata } of (await kube.store.list(kind)).items) {
        await kube.store.patch(kind, metadata, { metadata: { finalizers: null } }, { manager: 'test' });
        await kube.store.delete(kind, metadata);
      }
    }),
  );
  const leases = `/apis/coordination.k8s.io/v1/namespaces/${NAMESPACE}/leases`;
  await kube.call('DELETE', leases);
  await kube.call('DELETE', `/api/v1/namespaces/${NAMESPACE}/configmaps`);
}
