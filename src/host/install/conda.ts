import { basename, join } from 'node:path';
import { findProgram } from '../programs.ts';
import type { Bundle } from './catalog.ts';
import { run, type Source } from './source.ts';

export function condaSource({ conda: packages }: Bundle): Source | undefined {
  const conda = findProgram('micromamba') ?? findProgram('mamba') ?? findProgram('conda');
  if (!packages || !conda) return undefined;
  return {
    name: `conda-forge, with ${basename(conda)}`,
    async fetch({ work, signal }) {
      const prefix = join(work, 'env');
      // A package cache of its own cannot be spoilt by a rival install, and goes with the work folder.
      const env = {
        CONDA_PKGS_DIRS: join(work, 'pkgs'),
        CONDA_REGISTER_ENVS: 'false',
      };
      const channel = ['--override-channels', '--channel', 'conda-forge'];
      await run(conda, ['create', '--yes', '--quiet', '--prefix', prefix, ...channel, ...packages], {
        signal,
        env,
      });
      return [join(prefix, 'bin')];
    },
  };
}
