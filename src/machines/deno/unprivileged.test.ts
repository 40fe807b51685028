import { chownSync, existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe } from 'vitest';
import { canRunSandboxes, copyDeno, sandboxSuite } from '../../../test/support/sandbox-suite.ts';

const NOBODY = 65534;

// Each test file has a process of its own, so this one can give up root for good.
const wasRoot = process.getuid?.() === 0 && (await canRunSandboxes());
if (wasRoot) {
  const folder = mkdtempSync(join(tmpdir(), 'tender-test-'));
  process.env.TENDER_DENO = await copyDeno(folder);
  chownSync(folder, NOBODY, NOBODY);
  afterAll(() => rmSync(folder, { recursive: true }));
  process.chdir('/');
  process.setgroups([]);
  process.setgid(NOBODY);
  process.setuid(NOBODY);
}

const runnable = wasRoot && existsSync(process.execPath) && (await canRunSandboxes());
describe.runIf(runnable)('the deno driver, as an ordinary user', () => {
  sandboxSuite();
});
