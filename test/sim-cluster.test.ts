import { afterAll, beforeAll, expect, test } from 'vitest';
import { coverageOf, failuresOf } from '../sim/run/report.ts';
import { seeds, Simulator } from '../sim/run/simulator.ts';

const SLOW = { timeout: 300_000 };
/** A second process would have to load and warm up for itself. */
const ALONE = { workers: 1 };

let simulator;
beforeAll(async () => void (simulator = await Simulator.build()), SLOW.timeout);
afterAll(() => simulator.close());

test('seeds with a cluster keep every property, and replay exactly', SLOW, async () => {
  const [again, ...results] = await simulator.play(
    [...seeds('cluster', 1, 20), ...seeds('cluster', 20)],
    ALONE,
  );
  expect(failuresOf(results)).toEqual([]);
  expect(again.hash).toBe(results.at(-1).hash);

  const coverage = coverageOf(results);
  expect(coverage['pod ran']).toBeGreaterThan(10);
  expect(coverage.crash).toBeGreaterThan(5);
  expect(Object.keys(coverage).filter((what) => what.startsWith('node ended: ')).length).toBeGreaterThan(2);
});

test("a node's life outlasts a crash before and after each write", SLOW, async () => {
  const results = await simulator.crashEverywhere('node');
  expect(failuresOf(results)).toEqual([]);
  expect(results.length).toBeGreaterThan(200);
  expect(coverageOf(results)).toMatchObject({ crash: results.length, 'node drained: Idle': results.length });
});

test('a burst returns to zero, with kills between renting and recording', SLOW, async () => {
  const results = await simulator.play(seeds('burst', 2), ALONE);
  expect(failuresOf(results)).toEqual([]);
  expect(coverageOf(results)['killed between renting and recording']).toBe(2);
  expect(coverageOf(results)['burst ran in full']).toBeGreaterThan(0);
});

// Each with the seed that found it. See sim/cluster/mended.ts.
const MENDED = {
  'contract-deleted-while-bidding': 69,
  'token-revoked-during-an-attach': 27,
  'claim-lost-before-its-entry': 63,
  'claim-lost-beside-a-living-node': 4640,
  'infra-deleted-while-a-node-boots': 1750,
};

test('the faults that seeds with a cluster have found stay mended', SLOW, async () => {
  const jobs = Object.entries(MENDED).flatMap(([scenario, seed]) => [
    { scenario, seed },
    { scenario: 'cluster', seed },
  ]);
  expect(failuresOf(await simulator.play(jobs, ALONE))).toEqual([]);
});
