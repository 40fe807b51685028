import { describe } from 'vitest';
import { canRunSandboxes, sandboxSuite } from '../../../test/support/sandbox-suite.ts';

describe.runIf(await canRunSandboxes())('the deno driver', () => {
  sandboxSuite();
});
