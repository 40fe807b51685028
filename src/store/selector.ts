import { TenderError } from '../host/errors.ts';
import type { Resource } from '../kinds/kind.ts';
import type { Selector } from './store.ts';

type Labels = Record<string, string>;

const PRESENCE = /^(!?)\s*([\w./-]+)$/;
const EQUALITY = /^([\w./-]+)\s*(==?|!=)\s*([\w.-]*)$/;
const MEMBERSHIP = /^([\w./-]+)\s+(in|notin)\s*\(([\w.,\s-]*)\)$/;

export function matcher({ namespace, name, labels = '' }: Selector): (object: Resource) => boolean {
  // A comma inside parentheses separates values, not requirements.
  const requirements = labels.trim() ? labels.split(/,(?![^(]*\))/).map(parseRequirement) : [];
  return ({ metadata }) =>
    (namespace === undefined || metadata.namespace === namespace) &&
    (name === undefined || metadata.name === name) &&
    requirements.every((holds) => holds(metadata.labels ?? {}));
}

function parseRequirement(source: string): (labels: Labels) => boolean {
  const text = source.trim();
  const [, not, present] = PRESENCE.exec(text) ?? [];
  if (present) return (labels) => Object.hasOwn(labels, present) !== Boolean(not);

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
