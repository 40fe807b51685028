import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { packageFile } from '../src/host/package.ts';
import { ENV, run } from './measure.ts';

/** The built command, in an empty home below `dir`. */
function newHome(dir: string) {
  const home = mkdtempSync(join(dir, 'home-'));
  const tender = (line: string, expected = 0) =>
    run([process.execPath, packageFile('dist/tender.cjs'), ...line.split(' ')], {
      env: { ...ENV, TENDER_HOME: home },
      expected,
    });
  return { home, tender };
}

export async function withHome<T>(
  dir: string,
  use: (home: ReturnType<typeof newHome>) => Promise<T>,
): Promise<T> {
  const home = newHome(dir);
  try {
    return await use(home);
  } finally {
    await home.tender('down --release');
  }
}
