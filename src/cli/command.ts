import { type Argument, Command, type Option } from 'commander';
import { Api } from '../client/api.ts';
import type { Offer } from './completion/offers.ts';
import { FAILED, report } from './failure.ts';
import { withLikelyName } from './likely-name.ts';
import { during } from './progress.ts';

/** What a shell may complete each argument and flag with, besides its choices. */
export const OFFERS = new Map<Argument | Option, Offer[]>();

class TenderCommand extends Command {
  #latest: Argument | Option | undefined;

  override addArgument(argument: Argument): this {
    return super.addArgument((this.#latest = argument));
  }

  override addOption(option: Option): this {
    return super.addOption((this.#latest = option));
  }

  /** Says how to complete the argument or flag that was added last. */
  offer(...offers: Offer[]): this {
    if (this.#latest) OFFERS.set(this.#latest, offers);
    return this;
  }
}

/** A command with its help. Each example is a comment and a command line. */
export function command(name: string, summary: string, examples: Record<string, string>): TenderCommand {
  const shown = Object.entries(examples).map(([comment, line]) => `  # ${comment}\n  ${line}`);
  return new TenderCommand(name)
    .description(summary)
    .addHelpText('after', `\nExamples:\n${shown.join('\n\n')}`);
}

/** Makes an action of a function that resolves to its exit code, or to nothing for 0. It gets an Api first. */
export function action<Args extends unknown[]>(
  run: (api: Api, ...args: Args) => Promise<number | void>,
  failed = FAILED,
) {
  return async function (this: Command, ...args: unknown[]): Promise<void> {
    const { namespace } = this.optsWithGlobals<{ namespace?: string }>();
    try {
      const api = new Api({ workspace: namespace });
      api.awaitStart = (start) => during('starting the daemon', () => start);
      process.exitCode = (await run(api, ...(args as Args))) ?? 0;
    } catch (error) {
      process.exitCode = report(await withLikelyName(error, namespace), failed, namespace);
    }
  };
}
