import { MENDED_IN_CLUSTERS } from './cluster/mended.ts';
import { CLUSTERS } from './cluster/scenarios.ts';
import { ABSENCES } from './market/absences.ts';
import { chaos } from './market/chaos.ts';
import { MENDED } from './market/mended.ts';
import { rental } from './market/rental.ts';

/** Each is `async (world) => {}`, and fails by throwing. */
export const SCENARIOS = {
  market: chaos,
  rental,
  ...CLUSTERS,
  ...ABSENCES,
  ...MENDED,
  ...MENDED_IN_CLUSTERS,
};
