import { getSystemErrorMap } from 'node:util';
import { TenderError } from '../host/errors.ts';

/** Node cannot open a name that is not UTF-8: it has read the odd bytes as this character. */
export const isMisread = (path: string) => path.includes('\uFFFD');

/** Puts a system error on this side of a copy in plain words. Any other error is returned as it is. */
export function localFailure(error: unknown, what: string): unknown {
  const { errno, code, path } = (error ?? {}) as NodeJS.ErrnoException;
  if (errno === undefined) return error;
  const misread = code === 'ENOENT' && isMisread(path ?? '');
  const cause = misread ? 'its name is not UTF-8' : (getSystemErrorMap().get(errno)?.[1] ?? code);
  return new TenderError('CopyFailed', `${what}: ${cause}`, {
    next: misread ? 'Rename it.' : 'Check that path and its permissions.',
    cause: error,
  });
}
