import { type Context, Hono } from 'hono';
import type { Runtime } from '../control/runtime.ts';
import { SECOND } from '../host/clock.ts';
import { TenderError } from '../host/errors.ts';
import type { Kind, Resource } from '../kinds/kind.ts';
import { notFound } from '../store/revise.ts';
import { matcher } from '../store/selector.ts';
import { linesResponse } from './lines.ts';
import { type Page, Pages } from './pages.ts';
import { countOf, isSet, keyOf, onTheWire, routesOf, selectorOf } from './request.ts';
import { tableOf } from './table.ts';
import { watchLines } from './watch.ts';

/** Get, list and watch, for one kind. */
export function readRoutes(runtime: Runtime, kind: Kind): Hono {
  const { store, clock } = runtime;
  const { everywhere, collection, itemOrStatus } = routesOf(kind);
  const pages = new Pages(clock);

  function asTable(c: Context, page: Page) {
    if (!/as=Table\b/.test(c.req.header('accept') ?? '')) return undefined;
    return tableOf(kind, page, clock.now(), c.req.query('includeObject'));
  }

  function show(c: Context, stored: Resource) {
    const [object, { resourceVersion }] = [onTheWire(stored), stored.metadata];
    return asTable(c, { items: [object], metadata: { resourceVersion } }) ?? object;
  }

  async function list(c: Context): Promise<Response> {
    const [selector, limit, token] = [selectorOf(c, kind), countOf(c, 'limit'), c.req.query('continue')];
    const found = token ? pages.next(token, limit) : pages.first(await store.list(kind, selector), limit);
    const { metadata } = found;
    if (
      c.req.query('resourceVersionMatch') === 'Exact' &&
      c.req.query('resourceVersion') !== metadata.resourceVersion
    )
      throw new TenderError('Expired', 'only the latest version can be listed');
    const page = { metadata, items: found.items.map(onTheWire) };
    return c.json(asTable(c, page) ?? { apiVersion: kind.apiVersion, kind: `${kind.kind}List`, ...page });
  }

  function watch(c: Context): Response {
    const selector = selectorOf(c, kind);
    // A selector that is wrong gets its error now, and not in the stream.
    matcher(selector);
    const wish = {
      selector,
      after: countOf(c, 'resourceVersion') ? c.req.query('resourceVersion') : undefined,
      initialEvents: isSet(c, 'sendInitialEvents'),
      bookmarks: isSet(c, 'allowWatchBookmarks'),
      timeoutMs: countOf(c, 'timeoutSeconds') * SECOND,
    };
    return linesResponse(async function* (gone) {
      for await (const { type, object } of watchLines(runtime, kind, wish, gone))
        yield { type, object: type === 'BOOKMARK' ? object : show(c, object) };
    });
  }

  return new Hono()
    .on('GET', [...new Set([collection, everywhere])], (c) => (isSet(c, 'watch') ? watch(c) : list(c)))
    .on('GET', itemOrStatus, async (c) => {
      const object = await store.get(kind, keyOf(c));
      if (!object) throw notFound(kind, keyOf(c));
      return c.json(show(c, object));
    });
}
