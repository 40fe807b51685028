import { readdirSync, statSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { badInput } from '../failure.ts';

/** The files that `-f` names, each once. A folder stands for the manifests directly in it, by name. */
export function manifestFiles(paths: string[]): string[] {
  const files = paths.flatMap((path) => (path !== '-' && isFolder(path) ? filesIn(path) : path));
  return [...new Map(files.map((file) => [resolve(file), file])).values()];
}

function filesIn(folder: string): string[] {
  // Hidden files are editors' locks and macOS's resource forks.
  const names = readdirSync(folder).filter((name) => /^[^.].*\.(ya?ml|json)$/i.test(name));
  const files = names
    .toSorted()
    .map((name) => join(folder, name))
    .filter((file) => !isFolder(file));
  if (files.length === 0)
    throw badInput(
      `${folder} has no .yaml, .yml or .json file`,
      'Folders inside it are not searched: give each its own -f.',
    );
  return files;
}

function isFolder(path: string): boolean {
  return statSync(path, { throwIfNoEntry: false })?.isDirectory() ?? false;
}
