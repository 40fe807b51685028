import { type Context, Hono } from 'hono';
import * as z from 'zod';
import { hasReason, TenderError } from '../host/errors.ts';
import type { Kind, Resource } from '../kinds/kind.ts';
import { API_VERSION } from '../kinds/names.ts';
import { withoutUnserved } from '../kinds/unserved.ts';
import { mergePatch } from '../store/json.ts';
import { notFound } from '../store/revise.ts';
import type { Store } from '../store/store.ts';
import { checkBody, mediaTypeOf, readBody } from './body.ts';
import { jsonPatch, jsonPatchBody } from './json-patch.ts';
import { isSet, keyOf, onTheWire, routesOf, writeOptionsOf } from './request.ts';
import { admit, readObject, submission } from './submission.ts';

const [MERGE, JSON_PATCH, APPLY] = ['merge-patch+json', 'json-patch+json', 'apply-patch+yaml'].map(
  (type) => `application/${type}`,
);
export const PATCH_TYPES = [MERGE, JSON_PATCH, APPLY] as string[];
const STRATEGIC = 'application/strategic-merge-patch+json';

const anyObject = z.looseObject({});

/** Create, update and patch, for one kind. */
export function writeRoutes(store: Store, kind: Kind): Hono {
  const { collection, itemOrStatus } = routesOf(kind);

  /** For a change that the store cannot make by itself. It loses a round only when another write has won it. */
  async function rewrite(c: Context, change: (current: Resource) => unknown): Promise<Resource> {
    for (;;) {
      const current = await store.get(kind, keyOf(c));
      if (!current) throw notFound(kind, keyOf(c));
      const { metadata, ...body } = admit(c, kind, checkBody(change(current), submission));
      const { uid = current.metadata.uid, resourceVersion = current.metadata.resourceVersion } = metadata;
      try {
        const next = { ...body, metadata: { ...metadata, uid, resourceVersion } };
        return await store.update(kind, next, writeOptionsOf(c));
      } catch (error) {
        const wasCurrent =
          uid === current.metadata.uid && resourceVersion === current.metadata.resourceVersion;
        if (!hasReason(error, 'Conflict') || !wasCurrent) throw error;
      }
    }
  }

  async function merge(c: Context): Promise<Resource> {
    const patch = await readBody(c, anyObject);
    if (withoutUnserved(kind, patch).dropped.length > 0)
      return rewrite(c, (current) => mergePatch(current, patch));
    return store.patch(kind, keyOf(c), patch, writeOptionsOf(c));
  }

  async function apply(c: Context): Promise<Response> {
    const [object, options] = [await readObject(c, kind), writeOptionsOf(c)];
    const before = await store.get(kind, keyOf(c));
    const applied = await store.apply(kind, object, { ...options, force: isSet(c, 'force') });
    return c.json(onTheWire(applied), before ? 200 : 201);
  }

  async function patch(c: Context): Promise<Resource> {
    const type = mediaTypeOf(c);
    // kubectl patches the kinds that it knows strategically, which for these comes to the same.
    if (type === MERGE || (type === STRATEGIC && kind.apiVersion !== API_VERSION)) return merge(c);
    if (type !== JSON_PATCH) {
      const message = `a patch is one of ${PATCH_TYPES.join(', ')}. With kubectl patch, add --type merge`;
      throw new TenderError('UnsupportedMediaType', message);
    }
    const operations = await readBody(c, jsonPatchBody);
    return rewrite(c, (current) => jsonPatch(current, operations));
  }

  return new Hono()
    .post(collection, async (c) =>
      c.json(onTheWire(await store.create(kind, await readObject(c, kind), writeOptionsOf(c))), 201),
    )
    .on('PUT', itemOrStatus, async (c) =>
      c.json(onTheWire(await store.update(kind, await readObject(c, kind), writeOptionsOf(c)))),
    )
    .on('PATCH', itemOrStatus, async (c) =>
      mediaTypeOf(c) === APPLY ? apply(c) : c.json(onTheWire(await patch(c))),
    );
}
