import type { Command, Option } from 'commander';

/** Where the words of an unfinished command line have led. */
export interface Line {
  command: Command;
  args: string[];
  /** The value of each flag that was given one, by the flag's name. */
  values: Record<string, string>;
  /** A flag that still waits for its value. */
  pending?: Option;
  /** Whether "--" has ended the flags. */
  flagsEnded: boolean;
}

/** Commander's own parser would not do: it checks values, reads files and runs the command. */
export function readLine(program: Command, words: string[]): Line {
  const line: Line = { command: program, args: [], values: {}, flagsEnded: false };
  for (const word of words) {
    if (line.pending) {
      line.values[line.pending.name()] = word;
      line.pending = undefined;
    } else if (line.flagsEnded || !/^-./.test(word)) takeWord(line, word);
    else if (word === '--') line.flagsEnded = true;
    else takeFlag(line, word);
  }
  return line;
}

export function flagsOf(command: Command): Option[] {
  const help = command.createHelp();
  return [...help.visibleOptions(command), ...help.visibleGlobalOptions(command)];
}

function takeWord(line: Line, word: string): void {
  const children = line.args.length === 0 ? line.command.commands : [];
  const child = children.find((each) => each.name() === word);
  if (child) line.command = child;
  // "help" is followed by what could have stood in its place.
  else if (word !== 'help' || children.length === 0) line.args.push(word);
}

/** `--name`, `--name=value`, or short flags run together, as in `-wo` and `-ojson`. */
function takeFlag(line: Line, word: string): void {
  const valued = flagsOf(line.command).filter(({ required }) => required);
  const [, long, given] = /^(--[^=]*)(?:=(.*))?$/s.exec(word) ?? [];
  const readings = long
    ? [{ flag: long, value: given }]
    : Array.from(word.slice(1), (letter, index) => ({
        flag: `-${letter}`,
        value: word.slice(index + 2) || undefined,
      }));
  for (const { flag, value } of readings) {
    const option = valued.find((each) => each.long === flag || each.short === flag);
    if (!option) continue;
    if (value === undefined) line.pending = option;
    else line.values[option.name()] = value;
    return;
  }
}
