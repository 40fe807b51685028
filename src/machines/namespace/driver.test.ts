import { describe } from 'vitest';
import {
  canRunGuests,
  enforcesLimits,
  limitsSuite,
  namespaceSuite,
} from '../../../test/support/namespace-suite.ts';

describe.runIf(await canRunGuests())('the namespace driver', () => {
  namespaceSuite();
});

describe.runIf(await enforcesLimits())('its limits, where the host enforces them', () => {
  limitsSuite();
});
