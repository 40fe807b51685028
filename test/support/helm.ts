import { join } from 'node:path';
import { cacheDir } from '../../src/host/install/ensure.ts';
import { install } from '../../src/host/install/install.ts';
import { findProgram, isProgram } from '../../src/host/programs.ts';

const BUNDLE = { name: 'helm', programs: ['helm'], conda: ['kubernetes-helm'], release: () => [] };
const folder = join(cacheDir(), 'test-peers', `${process.platform}-${process.arch}`, BUNDLE.name);
const program = join(folder, 'helm');

/** For `skipIf`. In CI nothing is skipped. */
export const noHelm =
  !process.env.CI &&
  !isProgram(program) &&
  !['micromamba', 'mamba', 'conda'].some((name) => findProgram(name));

export async function findHelm() {
  if (!isProgram(program))
    await install(BUNDLE, folder, { signal: new AbortController().signal, onProgress() {} });
  return program;
}
