import type { Decision } from './types.ts';

/** A decision in the making. */
export class Outcome {
  readonly decision: Decision = {
    rent: [],
    release: [],
    drain: [],
    idle: [],
    underused: [],
    refused: {},
    waiting: [],
    notices: [],
  };
  readonly #now: number;

  constructor(now: number) {
    this.#now = now;
  }

  /** Whether a time has come. If not, the decision is made again when it does. */
  hasCome(time: number): boolean {
    const left = time - this.#now;
    if (left > 0 && left < (this.decision.after ?? Infinity)) this.decision.after = left;
    return left <= 0;
  }
}
