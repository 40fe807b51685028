import { readFileSync } from 'node:fs';
import { TenderError } from '../../host/errors.ts';
import { MAX_SANDBOX_OUTPUT } from '../../kinds/sandbox.ts';
import type { Folder } from '../common/folder.ts';
import type { SandboxResult } from '../driver.ts';
import type { Exit } from './supervisor.ts';

/** What V8 and Rust say before they abort for want of memory. */
const OUT_OF_MEMORY = /^# Fatal .*out of memory|^memory allocation of \d+ bytes failed/m;

/** Deno's words for these suggest a typing error, or flags that a renter cannot pass. */
const REFUSED_IMPORT =
  /^error: .*(Module not found "file:|Requires read access.*\n.*\bimport\(|Requires import access|--no-remote|--no-npm)/m;
const IMPORT_NOTE =
  "tender: a sandbox has none of the host's files and fetches no modules. Bundle what the program imports into its one file.\n";

/** Undefined while the program runs, and if something other than a cap killed it. */
export function readResult(folder: Folder): SandboxResult | undefined {
  // A power cut can leave it empty.
  const stored = folder.read('exit.json');
  if (!stored) return undefined;
  const exit = JSON.parse(stored) as Exit;
  if (exit.version !== 1) {
    throw new TenderError(
      'UnknownFormat',
      `${folder.path('exit.json')} was written by another version of Tender`,
      {
        next: 'Upgrade Tender.',
      },
    );
  }
  const stdout = cutText(readFileSync(folder.path('stdout')));
  const stderr = cutText(readFileSync(folder.path('stderr')));
  if (exit.stoppedBy) return { exitCode: -1, stoppedBy: exit.stoppedBy, stdout, stderr };
  if (exit.code !== undefined) {
    const note = exit.code === 1 && REFUSED_IMPORT.test(stderr) ? IMPORT_NOTE : '';
    return { exitCode: exit.code, stdout, stderr: cutText(Buffer.from(stderr + note)) };
  }
  const killed = exit.signal === 'SIGKILL';
  if (killed ? folder.sawOomKill() : OUT_OF_MEMORY.test(stderr)) {
    return { exitCode: -1, stoppedBy: 'Memory', stdout, stderr };
  }
  // Any other signal is a crash of Deno's.
  return killed ? undefined : { exitCode: -1, stdout, stderr };
}

/** As much as fits the cap in whole characters. A byte that is not UTF-8 becomes U+FFFD, which takes three. */
export function cutText(bytes: Buffer): string {
  const text = bytes.toString('utf8');
  return text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(MAX_SANDBOX_OUTPUT)).read);
}
