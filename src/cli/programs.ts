import type { Program } from '../host/install/ensure.ts';
import { during } from './progress.ts';

/** The path of an outside program, which is installed first, with progress, if it is missing. */
export async function ensureInstalled(program: Program): Promise<string> {
  const { ensureProgram } = await import('../host/install/ensure.ts');
  return during(`installing ${program}`, ({ step }) => ensureProgram(program, { onProgress: step }));
}
