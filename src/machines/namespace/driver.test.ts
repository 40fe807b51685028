import { describe } from 'vitest';
import { canRunGuests, namespaceSuite } from '../../../test/support/namespace-suite.ts';

describe.runIf(await canRunGuests())('the namespace driver', () => {
  namespaceSuite();
});
