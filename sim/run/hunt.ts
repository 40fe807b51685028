import { MUTANTS } from '../mutants.ts';
import { seeds, Simulator } from './simulator.ts';

/** Plays seeds from 1 on with a mutant, and resolves to the first that fails, if any does. */
export async function hunt(name, { limit = 500, workers } = {}) {
  const { patches, scenario } = MUTANTS[name];
  const simulator = await Simulator.build(patches);
  try {
    const results = await simulator.play(seeds(scenario, limit), { workers, maxFailures: 1 });
    return results.find(({ failure }) => failure);
  } finally {
    simulator.close();
  }
}
