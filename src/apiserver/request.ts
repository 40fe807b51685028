// What a request's query says.
import type { Context } from 'hono';
import { TenderError } from '../host/errors.ts';
import type { Key, Resource } from '../kinds/kind.ts';
import { fieldTerms } from '../store/selector.ts';
import type { Selector, WriteOptions } from '../store/store.ts';
import type { Target } from './target.ts';

const SELECTABLE = ['metadata.name', 'metadata.namespace'];

export function keyOf({ namespace, name }: Target): Key {
  return { namespace, name };
}

export function selectorOf(c: Context, { kind, namespace }: Target): Selector {
  const { selectable = ['status.phase'] } = kind;
  const { fieldSelector: fields = '', labelSelector: labels } = c.req.query();
  const [terms, known] = [fieldTerms(fields), [...SELECTABLE, ...selectable]];
  const stray = terms.find(({ field }) => !known.includes(field));
  if (stray)
    throw new TenderError('BadRequest', `cannot select by ${stray.field}, only by ${known.join(', ')}`);
  const name = terms.find(({ field, wanted }) => field === 'metadata.name' && wanted)?.value;
  return { namespace: namespace || undefined, name, labels, fields };
}

export function writeOptionsOf(c: Context, { subresource }: Target): WriteOptions {
  const { fieldManager, dryRun } = c.req.query();
  if (fieldManager && fieldManager.length > 128)
    throw new TenderError('Invalid', 'a fieldManager has up to 128 characters');
  const manager = fieldManager || c.req.header('user-agent')?.split('/')[0]?.slice(0, 128) || 'unknown';
  return { manager, subresource, dryRun: isDryRun(dryRun) };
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
