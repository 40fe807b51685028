// Rents under faults, lets things settle, and audits the hosts. docs/soak.md has the method.

import { cpSync, mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ARCHIVE_AFTER } from '../../src/control/retention.ts';
import { sha256 } from '../../src/host/hash.ts';
import { makeAudit } from './audit.ts';
import { faultsIn, LAST_DAEMON_KILL, planFaults } from './faults.ts';
import {
  ALLOWED_GROWTH_MIB,
  descriptors,
  extraDescriptors,
  growthProblems,
  memoryAtRest,
} from './footprints.ts';
import { makeMarket, pause, until } from './market.ts';
import { MIX, rentalsIn } from './rentals.ts';
import { listed, newTally, sum } from './tally.ts';
import { watch } from './watch.ts';

const IN_FLIGHT = 6;
/** For a rental to end, and for the hosts to settle. */
const PATIENCE = 180_000;
/** The shares of the rentals after which memory is measured. By the first, the last daemon to start has warmed up. */
const MEASURE_AT = [0.72, 0.86, 1];

/** Resolves to what went wrong, a line for each. With `keepLogs`, a run that fails leaves the daemons' logs behind. */
export async function soak({ keepLogs = false, ...options }) {
  const sites = await makeMarket({ diskMib: 192 + Math.ceil(options.rentals / 4) });
  const problems = await run(sites, options).catch((error) => [error.stack]);
  if (problems.length > 0 && keepLogs) {
    const folder = mkdtempSync(join(tmpdir(), 'tender-soak-logs-'));
    for (const { name, home, outside } of Object.values(sites))
      cpSync(outside(join(home, 'daemon.log')), join(folder, `${name}.log`));
    options.say(`The daemons' logs are in ${folder}`);
  }
  return problems;
}

async function run(
  sites,
  { seed, rentals, kills, longestSpell, measureAt = MEASURE_AT, lastWork = ARCHIVE_AFTER, say },
) {
  const began = Date.now();
  const seconds = (since = began) => Math.round((Date.now() - since) / 1000);
  const tally = newTally();
  const { kinds, stop } = rentalsIn(sites, tally);
  const inflict = faultsIn(sites);
  const plan = planFaults(randomFrom(`faults ${seed}`), { rentals, kills, longestSpell });
  const nextKind = drawFrom(MIX, randomFrom(`kinds ${seed}`));
  let [begun, lastProgress] = [0, Date.now()];

  async function rentOne(kind) {
    const name = `r${++begun}`;
    let timer;
    const hung = new Promise((_, reject) => {
      timer = setTimeout(() => reject(new Error(`the rental ${name} (${kind}) hangs`)), PATIENCE);
    });
    return Promise.race([kinds[kind](name), hung]).finally(() => clearTimeout(timer));
  }

  /** With no fault under way, each kind has to work. */
  async function rentEachKind() {
    const failed = await Promise.all(
      Object.keys(MIX).map(async (kind) => ((await rentOne(kind)) ? [] : [kind])),
    );
    stop();
    return failed.flat().map((kind) => `${kind} fails with no fault: ${JSON.stringify(tally.examples)}`);
  }

  /** Rents until `goal` rentals have had a machine and the faults due by then are over. */
  async function rentUntil(goal) {
    const underWay = new Set();
    let broken;
    const due = () => plan[0]?.after <= Math.min(tally.total(), goal);
    const goesOn = () => tally.total() < goal || due() || underWay.size > 0;
    async function lane() {
      while (goesOn()) {
        if (broken) throw broken;
        while (due()) {
          const fault = plan.shift();
          underWay.add(fault);
          inflict(fault, () => tally.fault(fault)).then(
            () => underWay.delete(fault),
            (error) => (broken = error),
          );
        }
        if (await rentOne(nextKind())) lastProgress = Date.now();
        else await pause(500);
        if (Date.now() - lastProgress > PATIENCE)
          throw new Error(`nothing can be rented: ${JSON.stringify(tally.examples)}`);
      }
    }
    await Promise.all(Array.from({ length: IN_FLIGHT }, lane));
    stop();
  }

  const unwatch = watch(sites, tally.violation);
  const progress = setInterval(() => {
    const faults = `${sum(tally.faults, 'kill')} kills, ${sum(tally.faults) - sum(tally.faults, 'kill')} other faults`;
    say(
      `${seconds()} s: ${tally.total()} of ${rentals} rentals, ${faults}, ${sum(tally.failures)} failed calls`,
    );
    for (const violation of tally.violations) say(`  ${violation}`);
  }, 15_000);
  try {
    const problems = await rentEachKind();
    if (problems.length > 0) return problems;
    const memory = [];
    const audit = await makeAudit(sites);
    const start = await memoryAtRest(sites);
    const baseline = descriptors(sites);

    await rentUntil(rentals * LAST_DAEMON_KILL);
    for (const share of measureAt) {
      await rentUntil(rentals * share);
      memory.push({ rentals: tally.total(), daemons: await memoryAtRest(sites, lastWork) });
      lastProgress = Date.now();
    }

    const faultsEnded = Date.now();
    const left = () => audit.leftovers();
    problems.push(...(await settled(left)));
    const settling = seconds(faultsEnded);
    problems.push(...(await rentEachKind()), ...(await settled(left)));
    problems.push(...(await settled(() => extraDescriptors(baseline, descriptors(sites)))));
    const open = descriptors(sites);
    const [records, usage] = [
      await audit.records(),
      await audit.usage().catch((error) => ({ problems: [error.message] })),
    ];
    const [first, last] = [memory[0], memory.at(-1)];
    const stretch = last.rentals - first.rentals;
    problems.push(
      ...(await audit.secrets()),
      ...records.problems,
      ...usage.problems,
      ...(records.receipts < tally.total()
        ? [`${tally.total()} machines, but ${records.receipts} receipts`]
        : []),
      ...growthProblems(first.daemons, last.daemons, stretch),
      ...tally.violations,
    );

    const names = Object.keys(sites);
    const mib = (name, daemons) => daemons[name].mib.toFixed(1);
    const report = {
      Seed: `${seed}, ${seconds()} s`,
      Rentals: `${tally.total()} got a machine: ${listed(tally.machines)}`,
      'Failed calls': listed(tally.failures),
      Kills: `${sum(tally.faults, 'kill')}: ${listed(tally.faults, 'kill ')}`,
      Freezes: listed(tally.faults, 'freeze '),
      Partitions: listed(tally.faults, 'partition '),
      'Full disks': listed(tally.faults, 'fullDisk '),
      Settled: `${settling} s after the last measurement`,
      Records: `${records.receipts} receipts, ${records.terminations} terminations`,
      Usage: `${usage.rented?.rentals} rentals, ${usage.rented?.hours.toFixed(4)} hours`,
      Descriptors: names.map((name) => `${name} ${baseline[name].length} -> ${open[name].length}`).join(', '),
      Memory: `MiB at the start, and after ${memory.map((each) => each.rentals).join(', ')} rentals; may grow by ${ALLOWED_GROWTH_MIB}`,
      ...Object.fromEntries(
        names.map((name) => [
          `  ${name}`,
          `${mib(name, start)}; ${memory.map(({ daemons }) => mib(name, daemons)).join(', ')}`,
        ]),
      ),
      Problems: problems.length,
    };
    for (const [label, value] of Object.entries(report)) say(`${label.padEnd(14)}${value}`);
    return problems;
  } finally {
    unwatch();
    clearInterval(progress);
  }
}

/** Resolves to nothing once `look` finds nothing, or else to what it still finds when patience has run out. */
export async function settled(look) {
  let found;
  const isClean = async () => (found = await look()).length === 0;
  await until('it has settled', isClean, { limit: PATIENCE, interval: 1000 }).catch((error) => {
    if (!found?.length) throw error;
  });
  return found;
}

function randomFrom(seed) {
  let draws = 0;
  return () => sha256(`${seed} ${draws++}`).readUInt32BE() / 2 ** 32;
}

function drawFrom(weights, random) {
  const urn = Object.entries(weights).flatMap(([key, weight]) => Array(weight).fill(key));
  return () => urn[Math.floor(random() * urn.length)];
}
