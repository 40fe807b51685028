import { TenderError } from '../host/errors.ts';
import type { Resource } from '../kinds/kind.ts';
import { isJsonObject } from './json.ts';
import type { Selector } from './store.ts';

type Labels = Record<string, string>;

const PRESENCE = /^(!?)\s*([\w./-]+)$/;
const EQUALITY = /^([\w./-]+)\s*(==?|!=)\s*([\w.-]*)$/;
const MEMBERSHIP = /^([\w./-]+)\s+(in|notin)\s*\(([\w.,\s-]*)\)$/;
const COMPARISON = /^([\w./-]+)\s*([<>])\s*(\d+)$/;

const FIELD_TERM = /^([\w.]+)(==?|!=)((?:[^\\=]|\\[\\,=])*)$/;

export function matcher({
  namespace,
  name,
  labels = '',
  fields = '',
  dueBy,
}: Selector): (object: Resource) => boolean {
  const requirements = labels.trim() ? requirementsIn(labels).map(parseRequirement) : [];
  const terms = fieldTerms(fields);
  return (object) =>
    (namespace === undefined || object.metadata.namespace === namespace) &&
    (name === undefined || object.metadata.name === name) &&
    requirements.every((holds) => holds(object.metadata.labels ?? {})) &&
    terms.every(({ field, value, wanted }) => (textAt(object, field) === value) === wanted) &&
    (dueBy === undefined || archivedUntil(object) <= dueBy);
}

/** Empty for an object that is not archived. */
function archivedUntil(object: Resource): string {
  const isCurrent = textAt(object, 'status.observedGeneration') === object.metadata.generation;
  return isCurrent ? String(textAt(object, 'status.archivedUntil')) : '';
}

/** The terms of a field selector. In a value, a backslash comes before each `\`, `,` and `=`. */
export function fieldTerms(selector: string): { field: string; value: string; wanted: boolean }[] {
  return (selector.match(/(?:[^\\,]|\\.?)+/g) ?? []).map((term) => {
    const [, field, operator, value = ''] = FIELD_TERM.exec(term) ?? [];
    if (field) return { field, value: value.replace(/\\(.)/g, '$1'), wanted: operator !== '!=' };
    throw new TenderError('BadRequest', `"${term}" is not a field selector`, {
      next: 'Write field=value or field!=value.',
    });
  });
}

/** A comma inside parentheses separates values, not requirements. */
function requirementsIn(selector: string): string[] {
  return Array.from(`${selector},`.matchAll(/((?:[^,(]|\([^()]*\)|\()*),/gy), ([, text = '']) => text);
}

function textAt(object: Resource, field: string): unknown {
  const step = (value: unknown, part: string) => (isJsonObject(value) ? value[part] : undefined);
  return field.split('.').reduce(step, object) ?? '';
}

function parseRequirement(source: string): (labels: Labels) => boolean {
  const text = source.trim();
  const [, not, present] = PRESENCE.exec(text) ?? [];
  if (present) return (labels) => Object.hasOwn(labels, present) !== Boolean(not);

  const [, counted, sign, bound] = COMPARISON.exec(text) ?? [];
  if (counted) {
    const order = sign === '>' ? 1 : -1;
    return ({ [counted]: value = '' }) =>
      /^\d+$/.test(value) && Math.sign(Number(value) - Number(bound)) === order;
  }

  const [, key, operator, list] = EQUALITY.exec(text) ?? MEMBERSHIP.exec(text) ?? [];
  if (key === undefined || list === undefined) {
    throw new TenderError('BadRequest', `"${text}" is not a label selector`, {
      next: 'Write key=value, key!=value, key, !key, "key in (a,b)" or "key notin (a,b)".',
    });
  }
  const values: unknown[] = list.split(',').map((value) => value.trim());
  const wanted = operator !== '!=' && operator !== 'notin';
  return (labels) => values.includes(labels[key]) === wanted;
}
