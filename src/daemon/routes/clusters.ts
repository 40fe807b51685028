import { type Context, Hono } from 'hono';
import { readBody } from '../../apiserver/body.ts';
import type { Histories } from '../../clusters/history.ts';
import { Kubeconfigs } from '../../clusters/plane/kubeconfigs.ts';
import { isOurs, type Runtime } from '../../control/runtime.ts';
import { TenderError } from '../../host/errors.ts';
import * as z from '../../host/zod.ts';
import { Cluster } from '../../kinds/cluster.ts';
import { seconds } from '../../kinds/fields.ts';
import { MAX_KUBECONFIG_SECONDS } from '../../kinds/local-api.ts';
import { replicaOf } from '../../kinds/names.ts';
import { notFound } from '../../store/revise.ts';
import type { Vault } from '../../vault/vault.ts';

const PATH = '/workspaces/:workspace/clusters/:name/kubeconfigs';

const wish = z.strictObject({ ttlSeconds: seconds.max(MAX_KUBECONFIG_SECONDS) });

/** What only a cluster's keys can do, and what only its host has seen. */
export function clusterRoutes(runtime: Runtime, vault: Vault, histories: Histories): Hono {
  const { store, clock } = runtime;

  async function answer(c: Context, act: (kubeconfigs: Kubeconfigs) => Promise<object>): Promise<Response> {
    const { workspace: namespace = '', name = '' } = c.req.param();
    const cluster = await store.get(Cluster, { namespace, name });
    if (!cluster) throw notFound(Cluster, { namespace, name });
    if (!isOurs(runtime, cluster)) {
      const where = replicaOf(cluster) ? `the replica ${replicaOf(cluster)}` : 'no replica yet';
      throw new TenderError('Conflict', `the cluster "${name}" is on ${where}, and serves only that host`, {
        next: 'Run this command there.',
      });
    }
    const kubeconfigs = await Kubeconfigs.open(cluster, vault.workspace(namespace), clock);
    return c.json(await act(kubeconfigs).finally(() => kubeconfigs.close()));
  }

  return new Hono()
    .get('/workspaces/:namespace/clusters/:name/history', (c) => c.json(histories.of(c.req.param())))
    .get(PATH, (c) => answer(c, async (kubeconfigs) => ({ items: await kubeconfigs.list() })))
    .post(PATH, async (c) => {
      const { ttlSeconds } = await readBody(c, wish);
      return answer(c, (kubeconfigs) => kubeconfigs.issue(ttlSeconds));
    })
    .delete(`${PATH}/:id`, (c) =>
      answer(c, async (kubeconfigs) => {
        await kubeconfigs.revoke(c.req.param('id'));
        return {};
      }),
    );
}
