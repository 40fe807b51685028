/** What a run has seen. */
export function newTally() {
  const count = (counts, key) => void (counts[key] = (counts[key] ?? 0) + 1);
  const served = new Set();
  const tally = {
    /** Rentals whose guest answered, by kind. */
    machines: {},
    /** Calls that failed with a proper error, as they may under faults, by reason. */
    failures: {},
    examples: {},
    faults: {},
    /** Broken promises. Any fails the run. */
    violations: new Set(),
    total: () => served.size,
    machine(kind, name) {
      if (!served.has(name)) count(tally.machines, kind);
      served.add(name);
    },
    failure(reason, example) {
      count(tally.failures, reason);
      tally.examples[reason] = example;
    },
    fault: ({ kind, target }) => count(tally.faults, `${kind} ${target}`),
    violation: (text) => void tally.violations.add(text),
  };
  return tally;
}

export const sum = (counts, prefix = '') =>
  Object.entries(counts).reduce((total, [key, count]) => total + (key.startsWith(prefix) ? count : 0), 0);

export const listed = (counts, prefix = '') =>
  Object.entries(counts)
    .filter(([key]) => key.startsWith(prefix))
    .map(([key, count]) => `${key.slice(prefix.length)} ${count}`)
    .toSorted()
    .join(', ') || 'none';
