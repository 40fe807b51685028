import { execFileSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { join } from 'node:path';

const changedAt = (path) =>
  statSync(join(import.meta.dirname, path), { throwIfNoEntry: false })?.mtimeMs ?? 0;

/** Vitest calls this before the tests in this folder, and only then. */
export function setup() {
  if (changedAt('node_modules/.package-lock.json') >= changedAt('package-lock.json')) return;
  const flags = ['--prefix', import.meta.dirname, '--ignore-scripts', '--no-audit', '--no-fund'];
  execFileSync('npm', ['ci', ...flags], { stdio: ['ignore', 2, 2] });
}
