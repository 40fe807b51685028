import { rental } from './market/rental.ts';

/** Each is `async (world) => {}`, and fails by throwing. */
export const SCENARIOS = { rental };
