const TRACE_LINES = 40;

/** What went wrong in a run, how to see it again, and the end of its trace. */
export function describeFailure({ scenario, seed, crashAt, failure, trace }, mutant?) {
  const flags = [
    `--scenario ${scenario} --seed ${seed}`,
    crashAt !== undefined && `--crash-at ${crashAt}`,
    mutant && `--mutant ${mutant}`,
  ];
  return [
    `Seed ${seed} breaks "${failure.property}": ${failure.detail}`,
    ...trace.slice(-TRACE_LINES),
    `Replay it with: npm run sim -- ${flags.filter(Boolean).join(' ')}`,
  ].join('\n');
}

export function failuresOf(results) {
  return results.filter(({ failure }) => failure).map((result) => describeFailure(result));
}

/** For each thing that is counted, in how many runs it happened. */
export function coverageOf(results) {
  const runs = {};
  for (const { counts } of results) for (const what in counts) runs[what] = (runs[what] ?? 0) + 1;
  return Object.fromEntries(Object.entries(runs).toSorted(([a], [b]) => a.localeCompare(b)));
}

export function summaryOf(results) {
  const sum = (valueOf) => results.reduce((total, result) => total + valueOf(result), 0);
  const failed = results.filter(({ failure }) => failure);
  return [
    '   RUNS    TIMES',
    ...Object.entries(coverageOf(results)).map(
      ([what, runs]) =>
        `${`${runs}`.padStart(7)}${`${sum(({ counts }) => counts[what] ?? 0)}`.padStart(9)}  ${what}`,
    ),
    ...failed.map(({ scenario, seed, crashAt, failure }) =>
      [`FAILED ${scenario} ${seed}`, crashAt, failure.property, failure.detail].filter(Boolean).join(': '),
    ),
    `${results.length} runs, ${failed.length} failed, ${sum(({ steps }) => steps)} steps, ` +
      `${Math.round(sum(({ cpuMs }) => cpuMs) / results.length)} ms of CPU for each run`,
  ].join('\n');
}
