import { posix } from 'node:path';
import { InvalidArgumentError, Option } from 'commander';
import type { Api } from '../../client/api.ts';
import { commandLine } from '../../client/command-line.ts';
import type { Machine } from '../../client/machine.ts';
import { rentThrough } from '../../client/rent.ts';
import { exitCodeFor, interruption } from '../../host/signals.ts';
import { LEAST_GRACE_SECONDS } from '../../kinds/lease-terms.ts';
import { formatSeconds } from '../../kinds/quantity.ts';
import { adviceIn } from '../advice.ts';
import { attach } from '../attach.ts';
import { action, command } from '../command.ts';
import { OWN_FAILURE, report } from '../failure.ts';
import { readText } from '../input.ts';
import { note, print } from '../output.ts';
import * as parse from '../parse.ts';
import { Progress, type ProgressOptions, showStart } from '../progress.ts';
import { readSecretFiles } from '../secret-files.ts';

const WORKDIR = '/root/work';
const MAX_USER_DATA = 64 * 1024;

interface Options extends ProgressOptions {
  name?: string;
  hold?: boolean;
  vm?: boolean;
  image?: 'base' | 'full';
  cpus?: number;
  mem?: string;
  disk?: string;
  ttl?: number;
  grace?: number;
  readyTimeout?: number;
  userData?: string;
  secret?: string[];
  env?: [string, string][];
  copy?: string;
  output?: string[];
  bidder?: string[];
  deny?: string[];
  tty?: boolean;
}

export const run = command('run', 'Rent a machine, run a command or a shell in it, and release it', {
  'Run one command': 'tender run -- uname -a',
  'Build this project elsewhere, and bring the results back':
    'tender run --copy . --output out -- sh build.sh',
  'Be root in a VM': 'tender run --vm -- uname -r',
  'Keep a machine for two hours': 'tender run --hold --name dev --mem 2G --ttl 2h',
})
  .argument('[command...]', 'what to run, after "--" (default: a shell)')
  .option('--name <name>', 'name the contract (default: a random name)', parse.name)
  .option('--hold', 'keep the machine until it is released or expires')
  .option('--vm', 'take only a machine with a kernel of its own')
  .addOption(
    new Option('--image <image>', 'take a VM; the full image has systemd and cloud-init')
      .choices(['base', 'full'])
      .implies({ vm: true }),
  )
  .option('--cpus <count>', 'CPUs (default: 1)', parse.whole(1, 4096))
  .option('--mem <size>', 'memory (default: 1G)', parse.size)
  .option('--disk <size>', 'disk (default: 10G)', parse.size)
  .option(
    '--ttl <time>',
    'when the bidder ends the machine (default: 24h, or the longest on sale)',
    parse.duration,
  )
  .addOption(
    new Option('--grace <time>', 'how long the machine outlasts a silence of this host (default: 10m)')
      .argParser(grace)
      .conflicts('hold'),
  )
  .option('--user-data <file>', 'a script or cloud-config to run at boot; it is public')
  .option(
    '--secret <path=file>',
    'put a private file there, before the user data runs; repeatable',
    parse.repeated(String),
  )
  .option(
    '--ready-timeout <time>',
    'how long the boot and the user data may take (default: 2m)',
    parse.duration,
  )
  .option(
    '-e, --env <name=value>',
    'set a variable for the command; repeatable',
    parse.repeated(parse.variable),
  )
  .option(
    '--copy <folder>',
    `upload a project, less what git ignores, and work in it (${WORKDIR})`,
    parse.folder,
  )
  .option('--output <path>', 'bring this back, even if the command fails; repeatable', parse.repeated(String))
  .option('--bidder <did>', 'ask only this bidder; repeatable', parse.repeated(parse.did))
  .option('--deny <did>', 'never ask this bidder; repeatable', parse.repeated(parse.did))
  .option('-t, --tty', 'run on a terminal (default: when this is one)')
  .option('--no-tty', 'run without a terminal')
  .option('--timings', 'show how long each step took (default: on a terminal)')
  .option('-q, --quiet', 'show no progress')
  .action(action(rentAndRun, OWN_FAILURE));

function grace(text: string): number {
  const seconds = parse.duration(text);
  if (seconds < LEAST_GRACE_SECONDS) throw new InvalidArgumentError(`Give at least ${LEAST_GRACE_SECONDS}s.`);
  return seconds;
}

async function rentAndRun(api: Api, argv: string[], options: Options): Promise<number> {
  const { name, hold, cpus, mem, disk } = options;
  // Bad input is refused before anything is rented.
  parse.checkUnmixed(argv);
  commandLine(argv, surroundingsOf(options));
  const userData = options.userData === undefined ? undefined : readText(options.userData, MAX_USER_DATA);
  const secrets = options.secret && readSecretFiles(options.secret);
  const progress = new Progress(options);
  const signal = interruption();
  showStart(api, progress);
  let machine: Machine | undefined;
  let exitCode: number;
  let failed = false;
  try {
    machine = await rentThrough(api, {
      name,
      hold,
      cpus,
      mem,
      disk,
      userData,
      secrets,
      signal,
      isolation: options.vm ? 'vm' : undefined,
      flavor: options.image === 'full' ? 'full' : undefined,
      ttlSeconds: options.ttl,
      minTtlSeconds: options.ttl,
      graceSeconds: options.grace,
      vmReadyTimeoutSec: options.readyTimeout,
      bidderDids: options.bidder,
      denyBidderDids: options.deny,
      onProgress: progress.rental,
    });
    const { ttlSeconds: shortened } = machine.contract.status;
    if (shortened) note(`warning: the machine ends in ${formatSeconds(shortened)}, the longest on sale`);
    for (const warning of machine.contract.status.contract?.warnings ?? [])
      note(`warning: user data: ${warning}`);
    exitCode = await work(machine, argv, options, progress, signal);
  } catch (error) {
    progress.settle();
    failed = true;
    exitCode = signal.aborted
      ? exitCodeFor(signal.reason as NodeJS.Signals)
      : report(error, OWN_FAILURE, api.workspace);
  }

  if (machine && hold) {
    progress.done(
      adviceIn(
        api.workspace,
        `holding ${machine.name}. Use it with "tender ssh ${machine.name}", and end it with "tender release ${machine.name}"`,
      ),
    );
  } else if (machine) {
    let last = machine.contract;
    await machine.release({ onProgress: (state) => progress.object((last = state)) });
    // A command can seem to end of itself a moment before its machine does.
    if (!failed && last.status.finishedAt && last.status.reason !== 'Released')
      note(`tender: the machine "${machine.name}" had ended by itself: ${last.status.message}`);
    progress.done(`released ${machine.name}`);
  }
  return exitCode;
}

function surroundingsOf({ copy, env = [] }: Options) {
  return { cwd: copy === undefined ? undefined : WORKDIR, env: Object.fromEntries(env) };
}

async function work(
  machine: Machine,
  argv: string[],
  options: Options,
  progress: Progress,
  signal: AbortSignal,
): Promise<number> {
  const { cwd, env } = surroundingsOf(options);
  if (options.copy !== undefined) {
    progress.waiting(`copying ${options.copy}`);
    await machine.upload(options.copy, WORKDIR, { gitignore: true, contents: true, signal });
    progress.done(`copied ${options.copy}`);
  }

  let exitCode = 0;
  // A script that holds a machine wants its name, not a shell that waits on the script's own stdin.
  if (options.hold && argv.length === 0 && !(process.stdin.isTTY && process.stdout.isTTY)) {
    print(machine.name);
  } else {
    exitCode = await attach(machine, argv, { cwd, env, tty: options.tty, signal });
    progress.done(`${argv[0] ?? 'the shell'} exited with code ${exitCode}`);
  }

  for (const path of options.output ?? []) {
    progress.waiting(`fetching ${path}`);
    try {
      await machine.download(posix.resolve(cwd ?? '/root', path), localPathFor(path), {
        contents: true,
        signal,
      });
      progress.done(`fetched ${path}`);
    } catch (error) {
      signal.throwIfAborted();
      // The command's own failure is the likelier cause, and the more useful code.
      report(error);
      exitCode ||= OWN_FAILURE;
    }
  }
  return exitCode;
}

/** The same path here, unless that would lead out of the current folder. */
function localPathFor(path: string): string {
  const normal = posix.normalize(path).replace(/(.)\/$/, '$1');
  return /^(\/|\.\.(\/|$))/.test(normal) ? posix.basename(posix.resolve('/', normal)) || '.' : normal;
}
