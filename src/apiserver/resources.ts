import { type Context, Hono } from 'hono';
import * as z from 'zod';
import type { Runtime } from '../control/runtime.ts';
import { TenderError } from '../host/errors.ts';
import type { Key, Kind, Resource } from '../kinds/kind.ts';
import { withoutUnserved } from '../kinds/unserved.ts';
import { fieldPath } from '../kinds/validate.ts';
import { notFound } from '../store/revise.ts';
import type { Selector, WriteOptions } from '../store/store.ts';
import { readBody } from './body.ts';
import { linesResponse } from './lines.ts';
import { tableOf } from './table.ts';

const submission = z.looseObject({
  metadata: z.looseObject({ name: z.string(), namespace: z.string().optional() }),
});

const deleteOptions = z.looseObject({
  preconditions: z.object({ uid: z.string().optional(), resourceVersion: z.string().optional() }).optional(),
  dryRun: z.array(z.string()).optional(),
  propagationPolicy: z.string().optional(),
});

/** The routes of one kind, below its group and version. */
export function resourceRoutes({ store, clock }: Runtime, kind: Kind): Hono {
  const collection = `/namespaces/:namespace/${kind.plural}`;
  const item = `${collection}/:name`;
  const itemOrStatus = [item, `${item}/:subresource{status}`];

  const show = (c: Context, object: Resource) =>
    wantsTable(c) ? tableOf(kind, [object], clock.now()) : object;

  async function* watch(c: Context, selector: Selector, signal: AbortSignal) {
    let version = c.req.query('resourceVersion');
    if (!version || version === '0') {
      const list = await store.list(kind, selector);
      for (const object of list.items) yield { type: 'ADDED', object: show(c, object) };
      version = list.resourceVersion;
    }
    for await (const { type, object } of store.watch(kind, selector, version, signal)) {
      yield { type, object: show(c, object) };
    }
  }

  return new Hono()
    .on('GET', [collection, `/${kind.plural}`], async (c) => {
      const selector = selectorOf(c);
      if (isSet(c, 'watch')) return linesResponse((signal) => watch(c, selector, signal));
      const { items, resourceVersion } = await store.list(kind, selector);
      if (wantsTable(c)) return c.json(tableOf(kind, items, clock.now(), resourceVersion));
      return c.json({
        apiVersion: kind.apiVersion,
        kind: `${kind.kind}List`,
        metadata: { resourceVersion },
        items,
      });
    })
    .on('GET', itemOrStatus, async (c) => {
      const object = await store.get(kind, keyOf(c));
      if (!object) throw notFound(kind, keyOf(c));
      return c.json(show(c, object));
    })
    .post(collection, async (c) =>
      c.json(await store.create(kind, await readObject(c, kind), optionsOf(c)), 201),
    )
    .on('PUT', itemOrStatus, async (c) =>
      c.json(await store.update(kind, await readObject(c, kind), optionsOf(c))),
    )
    .on('PATCH', itemOrStatus, async (c) => {
      const type = c.req.header('content-type')?.split(';')[0];
      if (type === 'application/merge-patch+json') {
        return c.json(await store.patch(kind, keyOf(c), await readBody(c, z.looseObject({})), optionsOf(c)));
      }
      if (type === 'application/apply-patch+yaml') {
        return c.json(
          await store.apply(kind, await readObject(c, kind), { ...optionsOf(c), force: isSet(c, 'force') }),
        );
      }
      throw new TenderError(
        'UnsupportedMediaType',
        'a patch is application/merge-patch+json or application/apply-patch+yaml',
      );
    })
    .delete(item, async (c) => {
      const options = (await c.req.text()) ? await readBody(c, deleteOptions) : {};
      // Carrying out a delete that was meant as a rehearsal would be far worse than refusing it.
      if (c.req.query('dryRun') || options.dryRun?.[0])
        throw new TenderError('BadRequest', 'a delete has no dry run');
      if ((c.req.query('propagationPolicy') ?? options.propagationPolicy) === 'Orphan')
        throw new TenderError('BadRequest', 'what an object owns always goes with it');
      const object = await store.delete(kind, keyOf(c), options.preconditions);
      if (!object) throw notFound(kind, keyOf(c));
      return c.json(object);
    });
}

function keyOf(c: Context): Key {
  return { namespace: c.req.param('namespace') ?? '', name: c.req.param('name') ?? '' };
}

function selectorOf(c: Context): Selector {
  const fields = c.req.query('fieldSelector');
  const name = fields ? /^metadata\.name==?([^,]+)$/.exec(fields)?.[1] : undefined;
  if (fields && !name) throw new TenderError('BadRequest', 'the only field selector is metadata.name=NAME');
  return { namespace: c.req.param('namespace'), name, labels: c.req.query('labelSelector') };
}

function optionsOf(c: Context): WriteOptions {
  const options = {
    manager: c.req.query('fieldManager') || 'unknown',
    dryRun: Boolean(c.req.query('dryRun')),
  };
  return c.req.param('subresource') ? { ...options, subresource: 'status' } : options;
}

/** The store checks everything but that the object is the one which the path names. */
async function readObject(c: Context, kind: Kind): Promise<Resource> {
  const { metadata, ...body } = await readBody(c, submission);
  const { namespace, name } = keyOf(c);
  if ((metadata.namespace ?? namespace) !== namespace || (name && metadata.name !== name)) {
    throw new TenderError('BadRequest', "the object's name or namespace differs from the one in the path");
  }
  const { served, dropped } = withoutUnserved(kind, { ...body, metadata: { ...metadata, namespace } });
  if (dropped.length > 0) {
    const fields = dropped.slice(0, 10).map(fieldPath).join(', ');
    c.header('Warning', `299 - "not served by Tender, and ignored: ${fields}"`);
  }
  return served as Resource;
}

function isSet(c: Context, flag: string): boolean {
  return ['true', '1'].includes(c.req.query(flag) ?? '');
}

function wantsTable(c: Context): boolean {
  return c.req.header('accept')?.includes('as=Table') ?? false;
}
