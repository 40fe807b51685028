import { fork } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { join } from 'node:path';
import { bundle } from './bundle.ts';

/** One bundle of the simulation, and the processes that play it. */
export class Simulator {
  #dir = mkdtempSync(join(tmpdir(), 'tender-sim-'));
  #file = join(this.#dir, 'simulation.cjs');

  static async build(patches) {
    const simulator = new Simulator();
    await bundle(simulator.#file, patches).catch((error) => {
      simulator.close();
      throw error;
    });
    return simulator;
  }

  /**
   * Plays each `{ scenario, seed, crashAt, verbose }` in new processes, and resolves to the results in the same order.
   * No more are begun once `isEnough`, which gets each result, has said so.
   */
  async play(jobs, { workers = availableParallelism(), isEnough } = {}) {
    const results = [];
    let [next, isOver] = [0, false];
    const work = () =>
      new Promise((resolve, reject) => {
        const child = fork(this.#file, { execArgv: ['--max-semi-space-size=64'] });
        let index;
        const feed = () => {
          if (next === jobs.length || isOver) return child.disconnect();
          child.send(jobs[(index = next++)]);
        };
        child.on('message', (result) => {
          results[index] = result;
          if (isEnough?.(result)) isOver = true;
          feed();
        });
        child.on('error', reject).on('exit', (code, signal) => {
          if (code === 0) return resolve();
          isOver = true;
          reject(new Error(`the simulation died (${signal ?? code}) in ${JSON.stringify(jobs[index])}`));
        });
        feed();
      });
    await Promise.all(Array.from({ length: Math.min(workers, jobs.length) }, work));
    return results;
  }

  /** Plays a scenario once, and then once more for each of its crash points, with a crash there. */
  async crashEverywhere(scenario, { seed = 1, ...options } = {}) {
    const [whole] = await this.play([{ scenario, seed }]);
    if (whole.failure) return [whole];
    return this.play(
      Array.from({ length: whole.points }, (_, crashAt) => ({ scenario, seed, crashAt })),
      options,
    );
  }

  close() {
    rmSync(this.#dir, { recursive: true, force: true });
  }
}

export function seeds(scenario, count, from = 1) {
  return Array.from({ length: count }, (_, index) => ({ scenario, seed: from + index }));
}
