import { Command, Option } from 'commander';
import { describe, expect, test } from 'vitest';
import * as z from 'zod';
import { commandEntries } from '../scripts/surface/commands.ts';
import { breaksBetween } from '../scripts/surface/compare.ts';
import { schemaEntries } from '../scripts/surface/schemas.ts';
import { formatSnapshot, parseSnapshot } from '../scripts/surface/snapshot.ts';

/** Through the text, as the real comparison goes. */
const breaks = (...pair) => breaksBetween(...pair.map((entries) => parseSnapshot(formatSnapshot(entries))));

describe('a schema', () => {
  const released = {
    name: z.string().max(10),
    count: z.int().min(1).default(1),
    mode: z.enum(['a', 'b']).optional(),
    ports: z.array(z.object({ tag: z.string().optional() })).optional(),
  };
  const entriesOf = (shape) => schemaEntries('crd K', z.toJSONSchema(z.object(shape), { io: 'input' }));
  const after = (change) => breaks(entriesOf(released), entriesOf({ ...released, ...change }));

  test.each([
    ['name: takes was string, and is boolean', { name: z.boolean() }],
    ['name: maxLength was 10, and is 9', { name: z.string().max(9) }],
    ['name: minLength was unset, and is 1', { name: z.string().min(1).max(10) }],
    ['name: pattern was unset', { name: z.string().max(10).regex(/^a/) }],
    ['count: minimum was 1, and is 2', { count: z.int().min(2).default(1) }],
    ['count: default was 1, and is 2', { count: z.int().min(1).default(2) }],
    ['mode: takes was "a"|"b", and is "a"|"c"', { mode: z.enum(['a', 'c']).optional() }],
    ['mode: newly required', { mode: z.enum(['a', 'b']) }],
    ['owner: new, and required', { owner: z.string() }],
    [
      'ports[].tag: removed or renamed',
      { ports: z.array(z.object({ label: z.string().optional() })).optional() },
    ],
    [
      'ports[].port: new, and required',
      { ports: z.array(released.ports.unwrap().element.extend({ port: z.int() })).optional() },
    ],
  ])('breaks with %s', (message, change) => {
    expect(after(change)).toEqual([expect.stringContaining(`crd K.${message}`)]);
  });

  test.each([
    ['nothing changes', {}],
    ['a field is added', { owner: z.string().optional() }],
    ['a new field requires something of its own', { owner: z.object({ did: z.string() }).optional() }],
    ['a field becomes optional, and longer', { name: z.string().max(11).optional() }],
    ['a number takes fractions, and has no bound', { count: z.number().default(1) }],
    ['a word is added', { mode: z.enum(['a', 'b', 'c']).optional() }],
    ['any word will do', { mode: z.string().optional() }],
  ])('holds when %s', (_, change) => {
    expect(after(change)).toEqual([]);
  });
});

describe('a command', () => {
  function entriesOf({
    name = 'get',
    args = ['<kind>', '[names...]'],
    flag = '-o, --output <format>',
    ...more
  } = {}) {
    const { choices = ['json', 'yaml'], extra = new Option('--watch') } = more;
    const command = new Command(name).arguments(args.join(' '));
    command.addOption(new Option(flag).choices(choices)).addOption(extra);
    return commandEntries(new Command('t').addCommand(command));
  }

  test.each([
    ['get: removed or renamed', { name: 'list' }],
    ['get --output: removed or renamed', { flag: '-o, --format <format>' }],
    ['get --output: aliases was -o, and is unset', { flag: '--output <format>' }],
    ['get --output: takes was "json"|"yaml", and is "json"', { choices: ['json'] }],
    ['get --watch: takes was nothing, and is string', { extra: new Option('--watch <time>') }],
    ['get --watch: newly required', { extra: new Option('--watch').makeOptionMandatory() }],
    ['get <2>: newly required', { args: ['<kind>', '<names...>'] }],
    ['get <2>: no longer many', { args: ['<kind>', '[name]'] }],
  ])('breaks with %s', (message, change) => {
    expect(breaks(entriesOf(), entriesOf(change))).toContain(`command t ${message}`);
  });

  test('holds when a placeholder is renamed, an argument becomes optional and a choice is added', () => {
    const change = {
      args: ['[what]', '[names...]'],
      flag: '-o, --output <how>',
      choices: ['json', 'yaml', 'wide'],
    };
    expect(breaks(entriesOf(), entriesOf(change))).toEqual([]);
  });
});
