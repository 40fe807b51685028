import { execFile } from 'node:child_process';
import { lstatSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { codeOf, TenderError } from '../host/errors.ts';
import { isMisread } from './local-failure.ts';

const git = (cwd: string, ...args: string[]) =>
  promisify(execFile)('git', args, { cwd, maxBuffer: Infinity, env: { ...process.env, LC_ALL: 'C' } });

const LIST = ['ls-files', '-z', '--cached', '--others', '--exclude-standard'];

/** The files below `dir` that git does not ignore, as relative paths, whether or not `dir` is in a repository. */
export async function projectFiles(dir: string): Promise<string[]> {
  const listed = new Set((await listing(dir)).split('\0').filter(Boolean));
  const found = [...listed].map(async (path) => {
    // A tracked file may have been deleted, but one that is there must not be left out in silence.
    const stats = lstatSync(join(dir, path), { throwIfNoEntry: isMisread(path) });
    if (!stats?.isDirectory()) return stats ? [path] : [];
    // git names a submodule or a nested repository, but does not look inside it.
    return path === './' ? [] : (await projectFiles(join(dir, path))).map((inner) => join(path, inner));
  });
  return (await Promise.all(found)).flat();
}

async function listing(dir: string): Promise<string> {
  if (await isTrackable(dir)) return list(dir);
  // An empty repository elsewhere lets git apply the folder's own .gitignore files.
  const empty = mkdtempSync(join(tmpdir(), 'tender-git-'));
  try {
    await git(empty, 'init', '--bare', '--quiet', '--template=');
    return await list(dir, `--git-dir=${empty}`, '--work-tree=.');
  } finally {
    rmSync(empty, { recursive: true });
  }
}

async function list(dir: string, ...flags: string[]): Promise<string> {
  const { stdout, stderr } = await git(dir, ...flags, ...LIST);
  // git only warns of a folder that it cannot read, and lists the rest.
  const [, folder] = /could not open directory '(.*)': Permission denied/.exec(stderr) ?? [];
  if (folder === undefined) return stdout;
  throw new TenderError('CopyFailed', `cannot read ${join(dir, folder)}: permission denied`, {
    next: 'Make it readable, or have git ignore it.',
  });
}

/** Whether `dir` is in a repository that does not ignore all of it. */
async function isTrackable(dir: string): Promise<boolean> {
  try {
    await git(dir, 'check-ignore', '--quiet', '.');
    // A pattern such as "*" matches the top of a work tree too.
    return (await git(dir, 'rev-parse', '--show-prefix')).stdout.trim() === '';
  } catch (error) {
    if (codeOf(error) !== 'ENOENT') return (error as { code?: unknown }).code === 1;
    throw new TenderError('MissingProgram', 'git is needed to tell which files of a project to leave out', {
      next: 'Install git, or copy the whole folder with: tender cp',
    });
  }
}
