/**
 * One thing that a program can rely on. Its name leads through its parents, each followed by a space or one of `.[(`.
 * A fact is a word, such as `required`, or a word with a value, such as `takes=integer|string`.
 */
export interface Entry {
  name: string;
  facts: Record<string, string | true>;
}

export type Facts = Record<string, string | number | boolean | undefined>;

export function entry(name: string, facts: Facts = {}): Entry {
  const stated = Object.entries(facts).filter(([, value]) => value !== undefined && value !== false);
  return {
    name,
    facts: Object.fromEntries(stated.map(([fact, value]) => [fact, value === true || String(value)])),
  };
}

export function anyOf(choices: readonly string[]): string {
  return [...new Set(choices)].toSorted().join('|');
}

/** One sorted line for each name, with a tab before each fact. */
export function formatSnapshot(entries: Entry[]): string {
  const merged = new Map<string, Entry['facts']>();
  for (const { name, facts } of entries) merged.set(name, { ...merged.get(name), ...facts });
  const lines = [...merged].map(([name, facts]) =>
    [
      name,
      ...Object.entries(facts).map(([fact, value]) => (value === true ? fact : `${fact}=${value}`)),
    ].join('\t'),
  );
  return `${lines.toSorted().join('\n')}\n`;
}

export function parseSnapshot(text: string): Entry[] {
  const lines = text.split('\n').filter(Boolean);
  return lines.map((line) => {
    const [name = '', ...facts] = line.split('\t');
    const pairs = facts.map((fact) => fact.split(/=(.*)/));
    return entry(name, Object.fromEntries(pairs.map(([fact, value]) => [fact, value ?? true])) as Facts);
  });
}
