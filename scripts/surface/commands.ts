import type { Argument, Command, Option } from 'commander';
import { anyOf, type Entry, entry, type Facts } from './snapshot.ts';

/** A command, its arguments by position, its flags, and the commands below it. */
export function commandEntries(command: Command, parent = 'command'): Entry[] {
  const name = `${parent} ${command.name()}`;
  return [
    entry(name, { aliases: anyOf(command.aliases()) || undefined }),
    ...command.registeredArguments.map((argument, index) =>
      entry(`${name} <${index + 1}>`, { ...valueOf(argument), required: argument.required }),
    ),
    ...command.options.map((option) =>
      entry(`${name} ${option.long ?? option.short}`, {
        ...valueOf(option),
        // To commander, a "required" option is one that needs a value.
        ...(!option.required && { takes: anyOf(['nothing', ...(option.optional ? choicesOf(option) : [])]) }),
        required: option.mandatory,
        aliases: option.long && option.short,
      }),
    ),
    ...command.commands.flatMap((child) => commandEntries(child, name)),
  ];
}

function choicesOf({ argChoices }: Argument | Option): string[] {
  return argChoices?.map((choice) => JSON.stringify(choice)) ?? ['string'];
}

function valueOf(given: Argument | Option): Facts {
  return {
    takes: anyOf(choicesOf(given)),
    many: given.variadic,
    default: JSON.stringify(given.defaultValue),
  };
}
