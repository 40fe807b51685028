import { Command, InvalidArgumentError } from 'commander';
import { describeFailure, summaryOf } from './run/report.ts';
import { seeds, Simulator } from './run/simulator.ts';

function whole(text) {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError('Give a whole number.');
  return Number(text);
}

const options = new Command('npm run sim --')
  .option('--scenario <name>', 'what to play', 'market')
  .option('--seeds <count>', 'how many seeds', whole, 200)
  .option('--from <seed>', 'the first of them', whole, 1)
  .option('--seed <seed>', 'play this one alone, and print its whole trace', whole)
  .option('--crash-at <point>', 'with --seed: crash at this crash point', whole)
  .option('--exhaustive', 'crash at each crash point of one seed in turn')
  .option('--workers <count>', 'how many processes (default: one for each core)', whole)
  .parse()
  .opts();

const { scenario, seed, crashAt, workers } = options;
const simulator = await Simulator.build();
try {
  const how = { workers, maxFailures: 20 };
  const jobs =
    seed === undefined
      ? seeds(scenario, options.seeds, options.from)
      : [{ scenario, seed, crashAt, verbose: true }];
  const results = await (options.exhaustive
    ? simulator.crashEverywhere(scenario, { seed, ...how })
    : simulator.play(jobs, how));
  const failed = results.find(({ failure }) => failure);
  if (results[0]?.verbose) console.log(`${results[0].trace.join('\n')}\nTrace ${results[0].hash}`);
  else if (failed) console.log(describeFailure(failed));
  console.log(summaryOf(results));
  process.exitCode = failed ? 1 : 0;
} finally {
  simulator.close();
}
