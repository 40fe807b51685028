import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { packageFile } from '../src/host/package.ts';
import { ENV, run } from './measure.ts';

export type BenchHome = ReturnType<typeof newHome>;

/** The built command, in an empty home below `dir`. */
function newHome(dir: string, command: string) {
  const home = mkdtempSync(join(dir, 'home-'));
  const tender = (line: string, expected = 0) =>
    run([process.execPath, command, ...line.split(' ')], { env: { ...ENV, TENDER_HOME: home }, expected });
  const daemonPid = async () => (JSON.parse((await tender('status -o json')).stdout) as { pid: number }).pid;
  return { home, tender, daemonPid };
}

export async function withHome<T>(
  dir: string,
  use: (home: BenchHome) => Promise<T>,
  command = packageFile('dist/tender.cjs'),
): Promise<T> {
  const home = newHome(dir, command);
  try {
    return await use(home);
  } finally {
    await home.tender('down --release');
  }
}
