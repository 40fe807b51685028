import type { Entry } from './snapshot.ts';

type Value = string | true | undefined;
/** Whether a program that relied on the first value still works with the second. */
type Rule = (was: Value, is: Value) => boolean;

const choicesIn = (value: Value) => String(value).split('|');
const kindOf = (choice: string) => (choice.startsWith('"') ? 'string' : choice);

const mayGo: Rule = (_, is) => is === undefined;
const mayCome: Rule = (was) => was === undefined;
const mayFall: Rule = (was, is) => is === undefined || Number(is) < Number(was);
const mayRise: Rule = (was, is) => is === undefined || Number(is) > Number(was);

const mayWiden: Rule = (was, is) => {
  const now = choicesIn(is);
  const isKept = (choice: string) => [choice, kindOf(choice), 'unknown'].some((each) => now.includes(each));
  return was === undefined || choicesIn(was).every(isKept);
};

/** A result may gain a word, such as a phase, but no type that its readers have never met. */
const mayGainWords: Rule = (was, is) => {
  const known = choicesIn(was).map(kindOf);
  return (
    was === undefined || (mayWiden(was, is) && choicesIn(is).every((each) => known.includes(kindOf(each))))
  );
};

/** A fact that is not here must stay as it is. */
const RULES: Record<string, Rule> = {
  takes: mayWiden,
  gives: mayGainWords,
  aliases: mayWiden,
  required: mayGo,
  frozen: mayGo,
  pattern: mayGo,
  format: mayGo,
  always: mayCome,
  many: mayCome,
  open: mayCome,
  minimum: mayFall,
  exclusiveMinimum: mayFall,
  minLength: mayFall,
  minItems: mayFall,
  maximum: mayRise,
  maxLength: mayRise,
  maxItems: mayRise,
};

/** What would break a program that was written against `released`, one line for each. */
export function breaksBetween(released: Entry[], current: Entry[]): string[] {
  const now = new Map(current.map(({ name, facts }) => [name, facts]));
  const before = new Set(released.map(({ name }) => name));
  const changed = released.flatMap(({ name, facts }) => {
    const next = now.get(name);
    return next
      ? changesTo(facts, next).map((change) => `${name}: ${change}`)
      : `${name}: removed or renamed`;
  });
  // What is required inside something new binds only those who use that.
  const demanded = current.filter(
    ({ name, facts }) => facts.required && !before.has(name) && before.has(parentOf(name, now)),
  );
  return [...changed, ...demanded.map(({ name }) => `${name}: new, and required`)];
}

function changesTo(before: Entry['facts'], after: Entry['facts']): string[] {
  return Object.keys({ ...before, ...after }).flatMap((fact) => {
    const [was, is] = [before[fact], after[fact]];
    if (was === is || RULES[fact]?.(was, is)) return [];
    if (is === true) return `newly ${fact}`;
    if (was === true) return `no longer ${fact}`;
    return `${fact} was ${was ?? 'unset'}, and is ${is ?? 'unset'}`;
  });
}

function parentOf(name: string, names: Map<string, unknown>): string {
  const prefixes = [...name.matchAll(/[ .[(]/g)].map(({ index }) => name.slice(0, index));
  return prefixes.findLast((prefix) => names.has(prefix)) ?? '';
}
