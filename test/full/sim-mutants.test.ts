import { expect, test } from 'vitest';
import { MUTANTS } from '../../sim/mutants.ts';
import { hunt } from '../../sim/run/hunt.ts';
import { Simulator } from '../../sim/run/simulator.ts';

test.each(Object.keys(MUTANTS))(
  'the simulation finds %s, in a seed that is clean without it',
  async (name) => {
    const found = await hunt(name);
    expect(found?.failure.property).toBe(MUTANTS[name].breaks);

    const simulator = await Simulator.build();
    const [clean] = await simulator
      .play([{ scenario: found.scenario, seed: found.seed }])
      .finally(() => simulator.close());
    expect(clean.failure).toBeUndefined();
  },
);

test('a patch that no longer applies is an error', async () => {
  const patch = { file: 'src/bidder/vm-step.ts', from: 'no such text', to: '' };
  await expect(Simulator.build([patch])).rejects.toThrow('a patch no longer applies: src/bidder/vm-step.ts');
});
