import type { Context } from 'hono';
import type { Runtime } from '../control/runtime.ts';
import { timestamp } from '../host/clock.ts';
import { TenderError } from '../host/errors.ts';
import * as z from '../host/zod.ts';
import type { Key, Kind, Resource } from '../kinds/kind.ts';
import { checkPreconditions, markedForDeletion, notFound } from '../store/revise.ts';
import { readBody } from './body.ts';
import { isDryRun, keyOf, onTheWire, selectorOf } from './request.ts';
import type { Target } from './target.ts';

const deleteOptions = z.looseObject({
  preconditions: z.object({ uid: z.string().optional(), resourceVersion: z.string().optional() }).optional(),
  dryRun: z.array(z.string()).optional(),
  propagationPolicy: z.enum(['Background', 'Foreground', 'Orphan']).optional(),
  orphanDependents: z.boolean().optional(),
});

export function deletes({ store, clock }: Runtime) {
  /** Deletes as the request's options say. */
  async function deleterFor(c: Context, kind: Kind): Promise<(key: Key) => Promise<Resource | undefined>> {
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

  async function remove(c: Context, target: Target): Promise<Response> {
    const object = await (await deleterFor(c, target.kind))(keyOf(target));
    if (!object) throw notFound(target.kind, target);
    return c.json(onTheWire(object));
  }

  async function removeAll(c: Context, target: Target): Promise<Response> {
    const [{ kind }, deleter] = [target, await deleterFor(c, target.kind)];
    const { items, resourceVersion } = await store.list(kind, selectorOf(c, target));
    await Promise.all(items.map(({ metadata }) => deleter(metadata)));
    return c.json({
      apiVersion: kind.apiVersion,
      kind: `${kind.kind}List`,
      metadata: { resourceVersion },
      items,
    });
  }

  return { remove, removeAll };
}
