import { Command } from 'commander';
import { Api } from '../client/api.ts';
import { FAILED, report } from './failure.ts';

/** A command with its help. Each example is a comment and a command line. */
export function command(name: string, summary: string, examples: Record<string, string>): Command {
  const shown = Object.entries(examples).map(([comment, line]) => `  # ${comment}\n  ${line}`);
  return new Command(name).description(summary).addHelpText('after', `\nExamples:\n${shown.join('\n\n')}`);
}

/** Makes an action of a function that resolves to its exit code, or to nothing for 0. It gets an Api first. */
export function action<Args extends unknown[]>(
  run: (api: Api, ...args: Args) => Promise<number | void>,
  failed = FAILED,
) {
  return async function (this: Command, ...args: unknown[]): Promise<void> {
    const { namespace } = this.optsWithGlobals<{ namespace?: string }>();
    try {
      process.exitCode = (await run(new Api({ workspace: namespace }), ...(args as Args))) ?? 0;
    } catch (error) {
      process.exitCode = report(error, failed, namespace);
    }
  };
}
