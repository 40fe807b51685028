import { Hono } from 'hono';
import { readJson } from '../../apiserver/body.ts';
import { TenderError } from '../../host/errors.ts';
import * as z from '../../host/zod.ts';
import { Cluster } from '../../kinds/cluster.ts';
import type { History } from '../../kinds/console.ts';
import { seconds } from '../../kinds/fields.ts';
import { MAX_KUBECONFIG_SECONDS } from '../../kinds/local-api.ts';
import type { Premises } from '../context.ts';
import type { Admitted, Caller } from './caller.ts';
import { askDaemon, pathIn } from './daemon-api.ts';
import { AS_USER, forPage, objectOf } from './objects.ts';

/** The store checks the spec. */
const creation = z.strictObject({ name: z.string(), spec: z.looseObject({}).optional() });
const change = z.strictObject({ running: z.boolean() });
const grant = z.strictObject({ ttlSeconds: seconds.max(MAX_KUBECONFIG_SECONDS).default(8 * 3600) });

export function clusterRoutes(premises: Premises) {
  const kubeconfigsOf = async (caller: Caller, name: string) =>
    caller.kubeconfigs((await objectOf(caller, Cluster, name)).metadata.name);

  return new Hono<Admitted>()
    .post('/clusters', async (c) => {
      const { store, workspace: namespace } = c.var.caller;
      const { name, spec } = await readJson(c, creation);
      if (process.platform !== 'linux') throw new TenderError('Unsupported', 'hosting a cluster needs Linux');
      const draft = { metadata: { namespace, name }, spec: { running: true, ...spec } };
      return c.json(forPage(await store.create(Cluster, draft, AS_USER)), 201);
    })
    .patch('/clusters/:name', async (c) => {
      const { store, workspace: namespace } = c.var.caller;
      const [key, spec] = [{ namespace, name: c.req.param('name') }, await readJson(c, change)];
      return c.json(forPage(await store.patch(Cluster, key, { spec }, AS_USER)));
    })
    .get('/clusters/:name/history', async (c) => {
      const { namespace, name } = (await objectOf(c.var.caller, Cluster, c.req.param('name'))).metadata;
      return c.json(await askDaemon<History>(premises, pathIn(namespace, 'clusters', name, 'history')));
    })
    .get('/clusters/:name/kubeconfigs', async (c) => {
      const kubeconfigs = await kubeconfigsOf(c.var.caller, c.req.param('name'));
      return c.json({ items: await kubeconfigs.list() });
    })
    .post('/clusters/:name/kubeconfigs', async (c) => {
      const kubeconfigs = await kubeconfigsOf(c.var.caller, c.req.param('name'));
      return c.json(await kubeconfigs.issue((await readJson(c, grant)).ttlSeconds));
    })
    .delete('/clusters/:name/kubeconfigs/:id', async (c) => {
      const kubeconfigs = await kubeconfigsOf(c.var.caller, c.req.param('name'));
      await kubeconfigs.revoke(c.req.param('id'));
      return c.json({});
    });
}
