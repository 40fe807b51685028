import type { Api } from '../../client/api.ts';
import { runSandbox } from '../../client/sandbox.ts';
import { exitCodeFor, interruption } from '../../host/signals.ts';
import { formatDuration } from '../../kinds/quantity.ts';
import { describeEnding, MAX_SANDBOX_SECONDS } from '../../kinds/sandbox.ts';
import { action, command } from '../command.ts';
import { badInput, OWN_FAILURE } from '../failure.ts';
import { readText } from '../input.ts';
import { note, relay } from '../output.ts';
import * as parse from '../parse.ts';
import { Progress, type ProgressOptions, showStart } from '../progress.ts';

const MAX_PROGRAM = 64 * 1024;

interface Options extends ProgressOptions {
  name?: string;
  mem?: string;
  net?: boolean;
  timeout?: number;
  bidder?: string[];
  deny?: string[];
}

export const sandbox = command(
  'sandbox',
  'Run a TypeScript program in a Deno sandbox, and print its output',
  {
    'Run a file': 'tender sandbox hello.ts',
    'Run one line, for ten seconds at most': "echo 'console.log(6 * 7)' | tender sandbox - --timeout 10s",
  },
)
  .argument('<file>', 'the program, or "-" for stdin; it and its output are public')
  .option('--name <name>', 'name the contract (default: a random name)', parse.name)
  .option('--mem <size>', 'memory (default: 1G)', parse.size)
  .option('--net', 'let it reach public addresses; only your own bidders allow that')
  .option('--timeout <time>', 'how long it may run (default, and at most: 2m)', parse.duration)
  .option('--bidder <did>', 'ask only this bidder; repeatable', parse.repeated(parse.did))
  .option('--deny <did>', 'never ask this bidder; repeatable', parse.repeated(parse.did))
  .option('--timings', 'show how long each step took (default: on a terminal)')
  .option('-q, --quiet', 'show no progress')
  .action(action(run, OWN_FAILURE));

async function run(api: Api, file: string, options: Options): Promise<number> {
  const { name, mem, net, timeout: timeoutSeconds, bidder: bidderDids, deny: denyBidderDids } = options;
  if (timeoutSeconds && timeoutSeconds > MAX_SANDBOX_SECONDS) {
    throw badInput(
      `a sandbox runs for ${formatDuration(MAX_SANDBOX_SECONDS * 1000)} at most`,
      'Give a shorter --timeout, or rent a machine with: tender run',
    );
  }
  const program = readText(file, MAX_PROGRAM);
  const progress = new Progress(options);
  const signal = interruption();
  showStart(api, progress);
  try {
    const rental = { name, mem, net, timeoutSeconds, bidderDids, denyBidderDids, signal };
    const { result, release } = await runSandbox(api, program, { ...rental, onProgress: progress.rental });
    relay(process.stdout, result.stdout);
    relay(process.stderr, result.stderr);
    // A bidder that names the cap has said so in stderr too.
    if (result.exitCode < 0 && !result.stoppedBy) note(`tender: ${describeEnding(result)}`);
    await release({ onProgress: progress.object });
    // The code is a peer's word, and 256 must not pass for 0.
    return result.exitCode < 0 ? exitCodeFor('SIGKILL') : Math.min(result.exitCode, 255);
  } catch (error) {
    if (signal.aborted) return exitCodeFor(signal.reason as NodeJS.Signals);
    throw error;
  } finally {
    progress.settle();
  }
}
