import { MUTANTS } from '../mutants.ts';
import { seeds, Simulator } from './simulator.ts';

/** Plays seeds from 1 on with a mutant, and resolves to the first that breaks the mutant's property, if any does. */
export async function hunt(name, { limit = 1000, workers } = {}) {
  const { patches, scenario, breaks } = MUTANTS[name];
  const isFound = ({ failure }) => failure?.property === breaks;
  const simulator = await Simulator.build(patches);
  try {
    return (await simulator.play(seeds(scenario, limit), { workers, isEnough: isFound })).find(isFound);
  } finally {
    simulator.close();
  }
}
