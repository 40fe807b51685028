import { execFileSync } from 'node:child_process';
import { findProgram } from '../../src/host/programs.ts';

export const conda = findProgram('micromamba') ?? findProgram('mamba') ?? findProgram('conda');

/** Installs that major version of Node, with its npm, from conda-forge. */
export function installNode(major, prefix) {
  const channel = ['--override-channels', '--channel', 'conda-forge'];
  execFileSync(conda, ['create', '--yes', '--quiet', '--prefix', prefix, ...channel, `nodejs=${major}`], {
    env: { ...process.env, CONDA_REGISTER_ENVS: 'false' },
    stdio: ['ignore', 2, 2],
  });
}
