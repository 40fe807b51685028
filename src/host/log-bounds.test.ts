import { closeSync, openSync, readFileSync, statSync, writeFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { FakeClock } from '../../test/support/clock.ts';
import { scratch } from '../../test/support/scratch.ts';
import { MINUTE } from './clock.ts';
import { boundLog, cutLog, KEPT_LOG_BYTES } from './log-bounds.ts';

test('a log keeps its last whole lines, and its writer carries on after them', () => {
  const file = join(scratch(), 'log');
  const writer = openSync(file, 'a');
  const text = Array.from({ length: 200_000 }, (_, index) => `line ${index}\n`).join('');
  writeSync(writer, text);
  const freed = cutLog(file);
  writeSync(writer, 'after\n');
  closeSync(writer);
  expect(readFileSync(file, 'utf8') === `${text.slice(freed)}after\n`).toBe(true);
  expect(text[freed - 1]).toBe('\n');
  expect(KEPT_LOG_BYTES - (text.length - freed)).toSatisfy((spare) => spare >= 0 && spare < 20);
});

test.each([0, 1])('a log of one line, %i bytes over the bound, loses only those', (excess) => {
  const file = join(scratch(), 'log');
  writeFileSync(file, `${'x'.repeat(KEPT_LOG_BYTES + excess - 1)}\n`);
  expect([cutLog(file), statSync(file).size]).toEqual([excess, KEPT_LOG_BYTES]);
});

test('a bounded log, which need not exist yet, is cut once it passes 8 MiB', async () => {
  const [file, clock] = [join(scratch(), 'log'), new FakeClock()];
  const stop = boundLog(file, clock);
  const sizeAfter = async (size) => {
    writeFileSync(file, Buffer.alloc(size));
    await clock.advance(MINUTE);
    return statSync(file).size;
  };
  expect(await sizeAfter(8 * 2 ** 20)).toBe(8 * 2 ** 20);
  expect(await sizeAfter(8 * 2 ** 20 + 1)).toBe(KEPT_LOG_BYTES);
  stop();
  expect(clock.pending).toEqual([]);
});
