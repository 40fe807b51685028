import { existsSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cacheDir } from '../../src/host/install/ensure.ts';
import { conda, installNode } from './conda.ts';
import { canTest } from './guests.ts';

export const LTS = 26;
const prefix = join(cacheDir(), 'test-peers', `${process.platform}-${process.arch}`, `node-${LTS}`);
const mark = join(prefix, 'installed');

export const canRunLts = () => canTest(existsSync(mark) || conda ? [] : ['micromamba']);

/** The folder with the `node` and `npm` of the current LTS, from conda-forge. */
export function ltsFolder() {
  if (!existsSync(mark)) {
    rmSync(prefix, { recursive: true, force: true });
    installNode(LTS, prefix);
    writeFileSync(mark, '');
  }
  return join(prefix, 'bin');
}
