import type { Context } from 'hono';
import type { Runtime } from '../control/runtime.ts';
import { SECOND } from '../host/clock.ts';
import { TenderError } from '../host/errors.ts';
import type { Kind, Resource } from '../kinds/kind.ts';
import { notFound } from '../store/revise.ts';
import { matcher } from '../store/selector.ts';
import { linesResponse } from './lines.ts';
import { type Page, Pages } from './pages.ts';
import { countOf, isSet, onTheWire, selectorOf } from './request.ts';
import { tableOf } from './table.ts';
import type { Target } from './target.ts';
import { watchLines } from './watch.ts';

export function reads(runtime: Runtime) {
  const { store, clock } = runtime;
  const pages = new Pages(clock);

  function asTable(c: Context, kind: Kind, page: Page) {
    if (!/as=Table\b/.test(c.req.header('accept') ?? '')) return undefined;
    return tableOf(kind, page, clock.now(), c.req.query('includeObject'));
  }

  function show(c: Context, kind: Kind, stored: Resource) {
    const [object, { resourceVersion }] = [onTheWire(stored), stored.metadata];
    return asTable(c, kind, { items: [object], metadata: { resourceVersion } }) ?? object;
  }

  async function get(c: Context, target: Target): Promise<Response> {
    const { kind, namespace, name } = target;
    const object = await store.get(kind, { namespace, name });
    if (!object) throw notFound(kind, target);
    return c.json(show(c, kind, object));
  }

  async function list(c: Context, target: Target): Promise<Response> {
    const [{ kind }, selector, limit] = [target, selectorOf(c, target), countOf(c, 'limit')];
    const { continue: token, resourceVersion, resourceVersionMatch } = c.req.query();
    const { metadata, items } = token
      ? pages.next(c.req.path, token, limit)
      : pages.first(c.req.path, await store.list(kind, selector), limit);
    if (resourceVersionMatch === 'Exact' && resourceVersion !== metadata.resourceVersion)
      throw new TenderError('Expired', 'only the latest version can be listed');
    const page = { metadata, items: items.map(onTheWire) };
    return c.json(
      asTable(c, kind, page) ?? { apiVersion: kind.apiVersion, kind: `${kind.kind}List`, ...page },
    );
  }

  function watch(c: Context, target: Target): Response {
    const [{ kind }, selector] = [target, selectorOf(c, target)];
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
        yield { type, object: type === 'BOOKMARK' ? object : show(c, kind, object) };
    });
  }

  return { get, list, watch };
}
