// Writes docs/commands.md from the tree of commands.
import { writeFileSync } from 'node:fs';
import type { Command, Option } from 'commander';
import { program } from '../src/cli/program.ts';

const help = program.createHelp();

/** Commander's "help" stands among the visible commands, and is none of ours. */
const childrenOf = (parent: Command) => help.visibleCommands(parent).filter((each) => each.parent);

const pathOf = (command: Command): string =>
  command.parent ? `${pathOf(command.parent)} ${command.name()}` : command.name();

const prose = (text: string) => text.replace(/[\\<*_~]/g, '\\$&');

const code = (text: string) => `\`${text}\``;

function table(heading: string, rows: string[][]): string[] {
  const lines = rows.map((cells) => `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`);
  return rows.length === 0 ? [] : [[`| ${heading} | Meaning |`, '|---|---|', ...lines].join('\n')];
}

function flagTables(command: Command): string[] {
  const flags = help.visibleOptions(command).filter(({ long }) => !command.parent || long !== '--help');
  const groupOf = ({ helpGroupHeading = 'Flag' }: Option) => helpGroupHeading.replace(/:$/, '');
  const rowOf = (flag: Option) => [
    code(flag.flags),
    prose(help.optionDescription(flag)) + (flag.mandatory ? ' (required)' : ''),
  ];
  return [...new Set(flags.map(groupOf))].flatMap((group) =>
    table(group, flags.filter((flag) => groupOf(flag) === group).map(rowOf)),
  );
}

/** The examples and remarks that end a command's --help, which commander gives out only by printing them. */
function closingOf(command: Command): string[] {
  let printed = '';
  command.configureOutput({ writeOut: (text) => (printed += text) }).outputHelp();
  const [, examples = '', remarks = ''] = /\nExamples:\n((?: {2}.*\n|\n)*)([^]*)/.exec(printed) ?? [];
  const lines = examples.replace(/^ {2}/gm, '').replace(/\n+/g, '\n');
  return [prose(remarks.trim()), `\`\`\`sh\n${lines}\`\`\``].filter(Boolean);
}

function section(command: Command, depth = 3): string[] {
  const described = help.visibleArguments(command).filter(({ description }) => description);
  return [
    `${'#'.repeat(depth)} ${pathOf(command)}`,
    `${prose(command.description())}.`,
    code(help.commandUsage(command)),
    ...table(
      'Argument',
      described.map((argument) => [code(argument.name()), prose(help.argumentDescription(argument))]),
    ),
    ...flagTables(command),
    ...closingOf(command),
    ...childrenOf(command).flatMap((child) => section(child, depth + 1)),
  ];
}

const linkTo = (command: Command) => `[${code(command.name())}](#${pathOf(command).replaceAll(' ', '-')})`;

const commands = childrenOf(program);
const groups = [...new Set(commands.map((each) => each.helpGroup()))].map((heading) => ({
  title: heading.replace(/:$/, ''),
  members: commands.filter((each) => each.helpGroup() === heading),
}));

const page = [
  '# Commands',
  `This page is written by \`npm run generate\`, from the same source as each command's \`--help\`. [The command line](command-line.md)
has what they share: completion, progress and colour.`,
  [
    '| To | Commands |',
    '|---|---|',
    ...groups.map(({ title, members }) => `| ${title} | ${members.map(linkTo).join(', ')} |`),
  ].join('\n'),
  'Every command takes these flags:',
  ...flagTables(program),
  ...groups.flatMap(({ title, members }) => [`## ${title}`, ...members.flatMap((each) => section(each))]),
];

writeFileSync(new URL('../docs/commands.md', import.meta.url), `${page.join('\n\n')}\n`);
