import { existsSync } from 'node:fs';
import { describe } from 'vitest';
import { canRunGuests, namespaceSuite } from '../../../test/support/namespace-suite.ts';
import { loadAgent } from '../agent.ts';

const NOBODY = 65534;

// Each test file has a process of its own, so this one can give up root for good.
const wasRoot = process.getuid?.() === 0;
if (wasRoot) {
  // The checkout may be closed to other users.
  loadAgent();
  process.chdir('/');
  process.setgroups([]);
  process.setgid(NOBODY);
  process.setuid(NOBODY);
}

const runnable = wasRoot && existsSync(process.execPath) && (await canRunGuests());
describe.runIf(runnable)('the namespace driver, as an ordinary user', () => {
  namespaceSuite();
});
