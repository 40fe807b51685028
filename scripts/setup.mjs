// Installs and builds whatever is missing or out of date. It needs nothing but Node and npm.
import { spawnSync } from 'node:child_process';
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';

export const root = join(import.meta.dirname, '..');

const changedAt = (path) => statSync(join(root, path), { throwIfNoEntry: false })?.mtimeMs ?? 0;

function run(what, program, ...args) {
  console.error(`${what}...`);
  // During `npm install -g`, these would send our own tools to the global folder.
  const env = Object.fromEntries(
    Object.entries(process.env).filter(
      ([name]) => !/^npm_config_(global|location|prefix|omit|dry_run)$/i.test(name),
    ),
  );
  const { status } = spawnSync(program, args, { cwd: root, env, stdio: ['ignore', 2, 2] });
  if (status !== 0) process.exit(status ?? 1);
}

const hasTools = changedAt('node_modules/rolldown') > 0;
if (!hasTools || changedAt('node_modules/.package-lock.json') < changedAt('package-lock.json')) {
  run('Installing dependencies', 'npm', 'ci', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund');
}

const sources = ['src', 'web']
  .flatMap((folder) => readdirSync(join(root, folder), { recursive: true }).map((path) => join(folder, path)))
  .filter((path) => !path.endsWith('.test.ts'));
const inputs = [
  ...sources,
  'scripts/build.mjs',
  'scripts/build-web.mjs',
  'scripts/build-bytecode.mjs',
  'scripts/bundle-options.mjs',
  'package-lock.json',
];
if (inputs.some((path) => changedAt(path) > changedAt('dist/THIRD-PARTY-NOTICES'))) {
  run('Building', process.execPath, 'scripts/build.mjs');
}
