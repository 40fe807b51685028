import { execFileSync } from 'node:child_process';
import { existsSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cacheDir } from '../../src/host/install/ensure.ts';
import { findProgram } from '../../src/host/programs.ts';
import { canTest } from './guests.ts';

export const LTS = 26;
const prefix = join(cacheDir(), 'test-peers', `${process.platform}-${process.arch}`, `node-${LTS}`);
const mark = join(prefix, 'installed');
const conda = findProgram('micromamba') ?? findProgram('mamba') ?? findProgram('conda');

export const canRunLts = () => canTest(existsSync(mark) || conda ? [] : ['micromamba']);

/** The folder with the `node` and `npm` of the current LTS, from conda-forge. */
export function ltsFolder() {
  if (!existsSync(mark)) {
    rmSync(prefix, { recursive: true, force: true });
    const channel = ['--override-channels', '--channel', 'conda-forge'];
    execFileSync(conda, ['create', '--yes', '--quiet', '--prefix', prefix, ...channel, `nodejs=${LTS}`], {
      env: { ...process.env, CONDA_REGISTER_ENVS: 'false' },
    });
    writeFileSync(mark, '');
  }
  return join(prefix, 'bin');
}
