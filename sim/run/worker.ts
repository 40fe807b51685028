// The bundle's entry: plays each job that its parent sends.

import { SCENARIOS } from '../scenarios.ts';
import { realSetImmediate } from '../world/ambient.ts';
import { World } from '../world/world.ts';

let stray;
process.on('unhandledRejection', (error) => (stray ??= error));

async function play(job) {
  const { scenario, seed, crashAt, verbose } = job;
  // Controllers make errors by the thousand, and a stack costs more than all the rest of one.
  Error.stackTraceLimit = verbose ? 20 : 0;
  stray = undefined;
  const began = process.cpuUsage();
  const world = new World(seed, { crashAt });
  let error = await world.run(SCENARIOS[scenario] ?? unknown(scenario)).catch((thrown) => thrown);
  // Node reports rejections that nobody handled only now. One would have ended the daemon.
  await new Promise(realSetImmediate);
  error = stray ?? error;
  const { user, system } = process.cpuUsage(began);
  return {
    ...job,
    hash: world.hash,
    counts: world.counts,
    points: world.points,
    steps: world.scheduler.steps,
    cpuMs: (user + system) / 1000,
    failure: error && {
      property: error.property ?? 'nothing throws',
      detail: error.property ? error.message : error.stack,
    },
    trace: error || verbose ? world.trace : undefined,
  };
}

function unknown(name) {
  return async () => {
    throw new Error(`there is no scenario "${name}", only ${Object.keys(SCENARIOS).join(', ')}`);
  };
}

process.on('message', async (job) => process.send(await play(job)));
