import { cacheDir, ensureProgram } from '../../src/host/install/ensure.ts';
import { start } from './tender.ts';

/** Lets a test's user share the installed programs. */
export const sharedCache = { TENDER_CACHE: cacheDir() };

/** The real kubectl, for the kubeconfig in `file`. It keeps its cache beside that file. */
export async function kubectlFor(file, wrapper = []) {
  const argv = [
    ...wrapper,
    await ensureProgram('kubectl'),
    '--kubeconfig',
    file,
    '--cache-dir',
    `${file}.cache`,
  ];
  return (args, more) => start([...argv, ...(typeof args === 'string' ? args.split(' ') : args)], more);
}
