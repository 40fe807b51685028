import type { Context } from 'hono';
import { hasReason, TenderError } from '../host/errors.ts';
import * as z from '../host/zod.ts';
import type { Resource } from '../kinds/kind.ts';
import { API_VERSION } from '../kinds/names.ts';
import { withoutUnserved } from '../kinds/unserved.ts';
import { mergePatch } from '../store/json.ts';
import { notFound } from '../store/revise.ts';
import type { Store } from '../store/store.ts';
import { checkBody, mediaTypeOf, readBody } from './body.ts';
import { jsonPatch, jsonPatchBody } from './json-patch.ts';
import { isSet, keyOf, onTheWire, writeOptionsOf } from './request.ts';
import { admit, readObject, submission } from './submission.ts';
import type { Target } from './target.ts';

const MERGE = 'application/merge-patch+json';
const JSON_PATCH = 'application/json-patch+json';
const APPLY = 'application/apply-patch+yaml';
const STRATEGIC = 'application/strategic-merge-patch+json';
export const PATCH_TYPES = [MERGE, JSON_PATCH, APPLY];

const anyObject = z.looseObject({});

export function writes(store: Store) {
  async function create(c: Context, target: Target): Promise<Response> {
    const made = await store.create(target.kind, await readObject(c, target), writeOptionsOf(c, target));
    return c.json(onTheWire(made), 201);
  }

  async function update(c: Context, target: Target): Promise<Response> {
    const updated = await store.update(target.kind, await readObject(c, target), writeOptionsOf(c, target));
    return c.json(onTheWire(updated));
  }

  async function patch(c: Context, target: Target): Promise<Response> {
    const type = mediaTypeOf(c);
    if (type === APPLY) return apply(c, target);
    // kubectl patches the kinds that it knows strategically, which for these comes to the same.
    if (type === MERGE || (type === STRATEGIC && target.kind.apiVersion !== API_VERSION))
      return c.json(onTheWire(await merge(c, target)));
    if (type !== JSON_PATCH) {
      const message = `a patch is one of ${PATCH_TYPES.join(', ')}. With kubectl patch, add --type merge`;
      throw new TenderError('UnsupportedMediaType', message);
    }
    const operations = await readBody(c, jsonPatchBody);
    return c.json(onTheWire(await rewrite(c, target, (current) => jsonPatch(current, operations))));
  }

  async function apply(c: Context, target: Target): Promise<Response> {
    const [object, options] = [await readObject(c, target), writeOptionsOf(c, target)];
    const before = await store.get(target.kind, keyOf(target));
    const applied = await store.apply(target.kind, object, { ...options, force: isSet(c, 'force') });
    return c.json(onTheWire(applied), before ? 200 : 201);
  }

  async function merge(c: Context, target: Target): Promise<Resource> {
    const changes = await readBody(c, anyObject);
    // What is served can only be told from the whole object.
    if (withoutUnserved(target.kind, changes).dropped.length > 0)
      return rewrite(c, target, (current) => mergePatch(current, changes));
    return store.patch(target.kind, keyOf(target), changes, writeOptionsOf(c, target));
  }

  /** For a change that the store cannot make by itself. It loses a round only when another write has won it. */
  async function rewrite(
    c: Context,
    target: Target,
    change: (current: Resource) => unknown,
  ): Promise<Resource> {
    for (;;) {
      const current = await store.get(target.kind, keyOf(target));
      if (!current) throw notFound(target.kind, target);
      const next = admit(c, target, checkBody(change(current), submission));
      const uid = (next.metadata.uid ??= current.metadata.uid);
      const version = (next.metadata.resourceVersion ??= current.metadata.resourceVersion);
      try {
        return await store.update(target.kind, next, writeOptionsOf(c, target));
      } catch (error) {
        const wasCurrent = uid === current.metadata.uid && version === current.metadata.resourceVersion;
        if (!hasReason(error, 'Conflict') || !wasCurrent) throw error;
      }
    }
  }

  return { create, update, patch };
}
