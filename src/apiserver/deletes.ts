import { type Context, Hono } from 'hono';
import * as z from 'zod';
import type { Runtime } from '../control/runtime.ts';
import { timestamp } from '../host/clock.ts';
import { TenderError } from '../host/errors.ts';
import type { Key, Kind, Resource } from '../kinds/kind.ts';
import { checkPreconditions, markedForDeletion, notFound } from '../store/revise.ts';
import { readBody } from './body.ts';
import { isDryRun, keyOf, onTheWire, routesOf, selectorOf } from './request.ts';

const deleteOptions = z.looseObject({
  preconditions: z.object({ uid: z.string().optional(), resourceVersion: z.string().optional() }).optional(),
  dryRun: z.array(z.string()).optional(),
  propagationPolicy: z.enum(['Background', 'Foreground', 'Orphan']).optional(),
  orphanDependents: z.boolean().optional(),
});

/** Deleting one object of a kind, or all that a selector finds in a workspace. */
export function deleteRoutes({ store, clock }: Runtime, kind: Kind): Hono {
  const { collection, item } = routesOf(kind);

  /** Deletes as the request's options say. */
  async function deleterFor(c: Context): Promise<(key: Key) => Promise<Resource | undefined>> {
    const { preconditions = {}, ...body } = (await c.req.text()) ? await readBody(c, deleteOptions) : {};
    const { propagationPolicy, orphanDependents, dryRun } = { ...c.req.query(), ...body };
    if (propagationPolicy === 'Orphan' || String(orphanDependents) === 'true')
      throw new TenderError('BadRequest', 'what an object owns always goes with it');
    if (![c.req.query('dryRun'), dryRun].flat().some(isDryRun))
      return (key) => store.delete(kind, key, preconditions);
    return async (key) => {
      const object = await store.get(kind, key);
      if (object) checkPreconditions(kind, object, preconditions);
      return object && markedForDeletion(object, timestamp(clock.now()));
    };
  }

  const routes = new Hono().delete(item, async (c) => {
    const object = await (await deleterFor(c))(keyOf(c));
    if (!object) throw notFound(kind, keyOf(c));
    return c.json(onTheWire(object));
  });
  if (kind.clusterScoped) return routes;
  return routes.delete(collection, async (c) => {
    const remove = await deleterFor(c);
    const { items, resourceVersion } = await store.list(kind, selectorOf(c, kind));
    await Promise.all(items.map(({ metadata }) => remove(metadata)));
    return c.json({
      apiVersion: kind.apiVersion,
      kind: `${kind.kind}List`,
      metadata: { resourceVersion },
      items,
    });
  });
}
