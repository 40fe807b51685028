import { Command, InvalidArgumentError, Option } from 'commander';
import { MUTANTS } from './mutants.ts';
import { hunt } from './run/hunt.ts';
import { describeFailure, summaryOf } from './run/report.ts';
import { seeds, Simulator } from './run/simulator.ts';

const MAX_FAILURES = 20;

const whole = (least) => (text) => {
  if (/^\d{1,9}$/.test(text) && Number(text) >= least) return Number(text);
  throw new InvalidArgumentError(`Give a whole number from ${least}.`);
};

const options = new Command('npm run sim --')
  .option(
    '--scenario <name>',
    'what to play, of sim/scenarios.ts (default: market, and cluster for every tenth seed)',
  )
  .option('--seeds <count>', 'how many seeds', whole(1), 200)
  .option('--from <seed>', 'the first of them', whole(0), 1)
  .option('--seed <seed>', 'play this one alone, and print its whole trace', whole(0))
  .option('--crash-at <point>', 'with --seed: crash at this crash point', whole(0))
  .option('--exhaustive', 'crash at each crash point of one seed in turn')
  .addOption(new Option('--mutant <name>', 'put a known bug back').choices(Object.keys(MUTANTS)))
  .option('--mutants', 'say after how many seeds each known bug is found')
  .option('--workers <count>', 'how many processes (default: one for each core)', whole(1))
  .parse()
  .opts();

async function play({ scenario, seed, from, crashAt, workers, mutant, exhaustive }) {
  const simulator = await Simulator.build(MUTANTS[mutant]?.patches);
  let [done, failures] = [0, 0];
  function isEnough({ failure }) {
    if (++done % 1000 === 0) console.error(`${done} runs, ${failures} failed`);
    return failure && ++failures >= MAX_FAILURES;
  }
  const how = { workers, isEnough };
  const jobs =
    seed === undefined ? seeds(scenario, options.seeds, from) : [{ scenario, seed, crashAt, verbose: true }];
  for (const job of jobs) job.scenario ??= job.seed % 10 === 0 ? 'cluster' : 'market';
  const playing = exhaustive
    ? simulator.crashEverywhere(scenario ?? 'rental', { seed, ...how })
    : simulator.play(jobs, how);
  const results = await playing.finally(() => simulator.close());
  const failed = results.find(({ failure }) => failure);
  if (results[0].verbose) console.log(`${results[0].trace.join('\n')}\nTrace ${results[0].hash}`);
  else if (failed) console.log(describeFailure(failed, mutant));
  console.log(summaryOf(results));
  return !failed;
}

async function huntAll({ workers }) {
  let areAllFound = true;
  for (const [name, { bug }] of Object.entries(MUTANTS)) {
    const found = await hunt(name, { workers });
    const verdict = found ? `found after ${found.seed} seeds, by "${found.failure.property}"` : 'NOT FOUND';
    console.log(`${name} (${bug}): ${verdict}`);
    areAllFound &&= Boolean(found);
  }
  return areAllFound;
}

process.exitCode = (await (options.mutants ? huntAll(options) : play(options))) ? 0 : 1;
