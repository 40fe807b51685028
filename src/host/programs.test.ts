import { mkdirSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { expect, test } from 'vitest';
import { scratch } from '../../test/support/scratch.ts';
import { findProgram } from './programs.ts';

test('finds the first executable file in an absolute folder', () => {
  const [plain, folder, first, second] = [scratch(), scratch(), scratch(), scratch()];
  writeFileSync(join(plain, 'tool'), '', { mode: 0o644 });
  mkdirSync(join(folder, 'tool'));
  for (const place of [first, second]) writeFileSync(join(place, 'tool'), '', { mode: 0o755 });

  const path = [relative('.', second), plain, folder, first, second].join(':');
  expect(findProgram('tool', path)).toBe(join(first, 'tool'));
  expect(findProgram('tool', plain)).toBeUndefined();
});
