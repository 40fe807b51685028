import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { breaksBetween } from '../../scripts/surface/compare.ts';
import { libraryEntries } from '../../scripts/surface/library.ts';
import { scratch } from '../support/scratch.ts';
import { checkout, start } from '../support/tender.ts';

const surface = (...args) =>
  start([process.execPath, '--import', 'tsx', 'scripts/surface/main.ts', ...args], { cwd: checkout });

const released = readFileSync(join(checkout, 'test/surface.txt'), 'utf8');

test('nothing that was released is removed, renamed, retyped, narrowed or newly required', async () => {
  const { code, stderr } = await surface();
  expect(code, stderr).toBe(0);
});

test('recording adds what is new, and refuses to drop a released line', async () => {
  const file = join(scratch(), 'surface.txt');
  const withoutHold = released.replace(/^command tender run --hold\t.*\n/m, '');
  writeFileSync(file, `${withoutHold}route daemon GET /gone\n`);
  expect(await surface('--record', '--file', file)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('route daemon GET /gone: removed'),
  });
  expect(readFileSync(file, 'utf8')).toBe(`${withoutHold}route daemon GET /gone\n`);

  writeFileSync(file, withoutHold);
  expect((await surface('--record', '--file', file)).code).toBe(0);
  expect(readFileSync(file, 'utf8')).toContain('\ncommand tender run --hold\t');
});

const LIBRARY = `
  export interface Options { name?: string; size?: string | number; onStep?: (step: string) => void }
  export interface Result { code: number; phase: 'Held' | 'Gone'; note?: string }
  export declare class Failure { reason: string }
  export declare function rent(kind: string, options?: Options): Promise<Result>;`;

function entriesOf(text) {
  const dir = join(scratch(), 'dist/types');
  mkdirSync(dir, { recursive: true });
  writeFileSync(join(dir, 'index.d.ts'), text);
  return libraryEntries(join(dir, 'index.d.ts'));
}

test.each([
  ['function rent', 'function hire', 'export rent: removed or renamed'],
  ['export declare class Failure', 'export interface Failure', 'export Failure: removed or renamed'],
  ['options?:', 'options:', 'export rent(2): newly required'],
  ['name?:', 'name:', 'type Options.name: newly required'],
  ['name?:', 'owner: string; name?:', 'type Options.owner: new, and required'],
  ['string | number', 'string', 'type Options.size: takes was number|string, and is string'],
  ['step: string', 'step: string | number', 'type Options.onStep(1): gives was string, and is number|string'],
  ['code:', 'code?:', 'type Result.code: no longer always'],
  ['code: number', 'code: number | null', 'type Result.code: gives was number, and is null|number'],
  [" | 'Gone'", '', 'type Result.phase: gives was "Gone"|"Held", and is "Held"'],
])('in a library, "%s" becoming "%s" is a break', (was, is, message) => {
  expect(breaksBetween(entriesOf(LIBRARY), entriesOf(LIBRARY.replace(was, is)))).toContain(message);
});

test.each([
  ['name?:', 'owner?: string; name?:'],
  ['kind: string', 'kind: string | number'],
  ['note?:', 'took: number; note:'],
  ["'Gone'", "'Gone' | 'Lost'"],
])('in a library, "%s" may become "%s"', (was, is) => {
  expect(breaksBetween(entriesOf(LIBRARY), entriesOf(LIBRARY.replace(was, is)))).toEqual([]);
});
