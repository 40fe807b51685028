import { afterAll, beforeAll, expect, test } from 'vitest';
import { coverageOf, describeFailure, failuresOf } from '../sim/run/report.ts';
import { seeds, Simulator } from '../sim/run/simulator.ts';

const SLOW = { timeout: 300_000 };

let simulator;
beforeAll(async () => void (simulator = await Simulator.build()), SLOW.timeout);
afterAll(() => simulator.close());

test('200 seeds keep every property, and do all that they are meant to', SLOW, async () => {
  const results = await simulator.play(seeds('market', 200));
  expect(failuresOf(results)).toEqual([]);

  const coverage = coverageOf(results);
  const kindsOf = (prefix) => Object.keys(coverage).filter((what) => what.startsWith(prefix));
  expect(coverage['contract: Held']).toBeGreaterThan(100);
  expect(coverage.crash).toBeGreaterThan(80);
  expect(kindsOf('fault: ')).toHaveLength(16);
  expect(kindsOf('command: ')).toHaveLength(14);
  expect(kindsOf('lease: ')).toHaveLength(2);
  expect(coverage['contract: Abandoned']).toBeGreaterThan(0);
});

test('a rental outlasts a crash of any party before and after each of its writes', SLOW, async () => {
  const results = await simulator.crashEverywhere('rental');
  expect(failuresOf(results)).toEqual([]);
  expect(results.length).toBeGreaterThan(100);
  expect(new Set(results.map(({ counts }) => counts.crash))).toEqual(new Set([1]));
});

test('a seed replays exactly: again, in another process, and after other seeds', SLOW, async () => {
  const play = async (order) => {
    const jobs = order.map((seed) => ({ scenario: 'market', seed }));
    return (await simulator.play(jobs, { workers: 1 })).map(({ hash }) => hash);
  };
  const [[a, b, c, again], backwards] = await Promise.all([play([1, 2, 3, 1]), play([3, 2, 1])]);
  expect([again, ...backwards]).toEqual([a, c, b, a]);
  expect(new Set([a, b, c]).size).toBe(3);
});

// Each with the seed that found it, or else with 1. See sim/market/mended.ts.
const MENDED = {
  'bundle-of-an-unseen-contract': 467,
  'crash-after-a-failed-start': 186,
  'entry-staged-while-abandoned': 706,
  'grant-that-arrives-after-its-revocation': 25,
  'orphan-that-resists-the-sweep': 1,
  'receipt-that-arrives-after-an-eviction': 1914,
};

test('the faults that seeds have found stay mended', SLOW, async () => {
  const jobs = Object.entries(MENDED).flatMap(([scenario, seed]) => [
    { scenario, seed },
    { scenario: 'market', seed },
  ]);
  expect(failuresOf(await simulator.play(jobs, { workers: 1 }))).toEqual([]);
});

test('a renter that vanishes frees its machine, and a dark bidder is replaced', SLOW, async () => {
  const jobs = [...seeds('vanished-renter', 2), ...seeds('dark-bidder', 2)];
  expect(failuresOf(await simulator.play(jobs, { workers: 1 }))).toEqual([]);
});

test('a failure says how to replay it', SLOW, async () => {
  const [result] = await simulator.play([{ scenario: 'no-such', seed: 7, crashAt: 0 }]);
  expect(describeFailure(result)).toMatch(
    /^Seed 7 breaks .*there is no scenario.*npm run sim -- --scenario no-such --seed 7 --crash-at 0$/s,
  );
});
