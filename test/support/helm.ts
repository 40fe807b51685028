import { mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { condaSource } from '../../src/host/install/conda.ts';
import { cacheDir } from '../../src/host/install/ensure.ts';
import { isProgram } from '../../src/host/programs.ts';

const program = join(cacheDir(), 'test-peers', `${process.platform}-${process.arch}`, 'helm');
const source = condaSource({ conda: ['kubernetes-helm'] });

/** For `skipIf`. In CI nothing is skipped. */
export const noHelm = !process.env.CI && !isProgram(program) && !source;

export async function findHelm() {
  if (isProgram(program)) return program;
  mkdirSync(dirname(program), { recursive: true });
  const work = mkdtempSync(`${program}.`);
  try {
    const [bin] = await source.fetch({ work, signal: new AbortController().signal });
    renameSync(join(bin, 'helm'), program);
    return program;
  } finally {
    rmSync(work, { recursive: true, force: true });
  }
}
