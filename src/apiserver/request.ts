// What a request's path and query say.
import type { Context } from 'hono';
import { routePath } from 'hono/route';
import { TenderError } from '../host/errors.ts';
import type { Key, Kind, Resource } from '../kinds/kind.ts';
import { fieldTerms } from '../store/selector.ts';
import type { Selector, WriteOptions } from '../store/store.ts';

const SELECTABLE = ['metadata.name', 'metadata.namespace'];

/** The routes of a kind, below its group and version. */
export function routesOf({ plural, clusterScoped }: Kind) {
  const collection = clusterScoped ? `/${plural}` : `/namespaces/:namespace/${plural}`;
  const item = `${collection}/:name`;
  return { everywhere: `/${plural}`, collection, item, itemOrStatus: [item, `${item}/status`] };
}

export function keyOf(c: Context): Key {
  return { namespace: c.req.param('namespace') ?? '', name: c.req.param('name') ?? '' };
}

export function selectorOf(c: Context, { selectable = ['status.phase'] }: Kind): Selector {
  const { fieldSelector: fields = '', labelSelector: labels } = c.req.query();
  const [terms, known] = [fieldTerms(fields), [...SELECTABLE, ...selectable]];
  const stray = terms.find(({ field }) => !known.includes(field));
  if (stray)
    throw new TenderError('BadRequest', `cannot select by ${stray.field}, only by ${known.join(', ')}`);
  const name = terms.find(({ field, wanted }) => field === 'metadata.name' && wanted)?.value;
  return { namespace: c.req.param('namespace'), name, labels, fields };
}

export function writeOptionsOf(c: Context): WriteOptions {
  const { fieldManager, dryRun } = c.req.query();
  if (fieldManager && fieldManager.length > 128)
    throw new TenderError('Invalid', 'a fieldManager has up to 128 characters');
  const manager = fieldManager || c.req.header('user-agent')?.split('/')[0]?.slice(0, 128) || 'unknown';
  const options = { manager, dryRun: isDryRun(dryRun) };
  return routePath(c).endsWith('/status') ? { ...options, subresource: 'status' } : options;
}

export function isDryRun(value: string | undefined): boolean {
  if (value && value !== 'All') throw new TenderError('Invalid', 'the only dryRun is "All"');
  return Boolean(value);
}

export function isSet(c: Context, flag: string): boolean {
  return ['true', 'True', '1'].includes(c.req.query(flag) ?? '');
}

/** A whole number from the query, or 0 if there is none. */
export function countOf(c: Context, name: string): number {
  const text = c.req.query(name) || '0';
  if (/^\d{1,15}$/.test(text)) return Number(text);
  throw new TenderError('BadRequest', `${name} is not a whole number`);
}

/** Kubernetes leaves an empty namespace out. */
export function onTheWire<T extends Resource>(object: T): T {
  return object.metadata.namespace
    ? object
    : { ...object, metadata: { ...object.metadata, namespace: undefined } };
}
