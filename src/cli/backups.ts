import type { Manifest } from '../backup/manifest.ts';
import { TenderError } from '../host/errors.ts';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'];

/** Turns a signal into a failure of the work, which then clears up after itself. */
export async function interruptible<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const stop = new AbortController();
  const abort = () => stop.abort(new TenderError('Interrupted', 'interrupted, and nothing was made'));
  for (const name of SIGNALS) process.on(name, abort);
  try {
    return await work(stop.signal);
  } catch (error) {
    stop.signal.throwIfAborted();
    throw error;
  } finally {
    for (const name of SIGNALS) process.off(name, abort);
  }
}

export function summaryOf({ takenAt, files }: Manifest): string {
  const clusters = files.filter(({ path }) => path.startsWith('clusters/') && path.endsWith('.db')).length;
  const data =
    clusters > 0 ? `, with the data of ${clusters} ${clusters === 1 ? 'cluster' : 'clusters'}` : '';
  return `the state of ${takenAt}${data}`;
}

/** What a backup of this home cannot hold. */
export function limitsOf({ files }: Manifest): string[] {
  const has = (name: string) => files.some(({ path }) => path === name);
  return [
    has('store.json') && 'warning: the objects are on a Kubernetes API server, and are not in the backup.',
    has('vault.json') && 'warning: the secrets are on a vault server, and are not in the backup.',
  ].filter((line) => line !== false);
}
