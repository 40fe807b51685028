import type { Argument, Command, Option } from 'commander';
import { OFFERS } from '../command.ts';
import { Glance } from '../glance.ts';
import { flagsOf, type Line, readLine } from './line.ts';
import type { Candidate } from './offers.ts';

export interface Completion {
  candidates: Candidate[];
  /** Whether the shell should add the names of files. */
  files: boolean;
}

/** Words that no shell reads as anything but text. Others can write names, so the rest are not offered. */
const PLAIN_WORD = /^[\w.,:/@+-][\w.,:/@+=-]*$/;

/** A value that its help calls so is a file, with no need to say it again. */
const FILE = /[<[](file|folder)[>\]]$/;

/** What may follow `before` on a command line, and begins with `word`. */
export async function complete(program: Command, before: string[], word: string): Promise<Completion> {
  const { candidates, files } = await possible(program, before, word);
  const fitting = candidates.filter((each) => each.word.startsWith(word) && PLAIN_WORD.test(each.word));
  return { candidates: [...new Map(fitting.map((each) => [each.word, each])).values()], files };
}

async function possible(program: Command, before: string[], word: string): Promise<Completion> {
  const line = readLine(program, before);
  const { command, args, pending, flagsEnded } = line;
  if (pending) return valuesOf(pending, line, word);

  if (word.startsWith('-') && !flagsEnded) {
    const [, flag, value = ''] = /^(--[^=]+)=(.*)$/s.exec(word) ?? [];
    const options = flagsOf(command);
    const option = options.find(({ long, required }) => long === flag && required);
    if (!option)
      return only(options.map(({ long = '', description }) => ({ word: long, about: description })));
    const { candidates, files } = await valuesOf(option, line, value);
    return { candidates: candidates.map((each) => ({ ...each, word: `${flag}=${each.word}` })), files };
  }

  if (command.commands.length > 0 && args.length === 0) {
    const children = command.createHelp().visibleCommands(command);
    return only(children.map((child) => ({ word: child.name(), about: child.description() })));
  }
  const last = command.registeredArguments.at(-1);
  const argument = command.registeredArguments[args.length] ?? (last?.variadic ? last : undefined);
  if (!argument) return only([]);
  const { candidates, files } = await valuesOf(argument, line, word);
  return { candidates: candidates.filter((each) => !argument.variadic || !args.includes(each.word)), files };
}

function only(candidates: Candidate[]): Completion {
  return { candidates, files: false };
}

async function valuesOf(slot: Argument | Option, { args, values }: Line, word: string): Promise<Completion> {
  const offers = OFFERS.get(slot) ?? [];
  const asked = await Promise.allSettled(
    offers.map(async (offer) =>
      offer === 'files' ? [] : offer({ api: new Glance({ workspace: values.namespace }), args, word }),
    ),
  );
  return {
    candidates: [
      ...(slot.argChoices ?? []).map((choice) => ({ word: choice })),
      ...asked.flatMap((result) => (result.status === 'fulfilled' ? result.value : [])),
    ],
    files: offers.includes('files') || FILE.test('flags' in slot ? slot.flags : `<${slot.name()}>`),
  };
}
