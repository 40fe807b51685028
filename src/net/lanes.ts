interface Lane {
  running: number;
  /** Each lets a call go. Oldest first. */
  waiting: Set<() => void>;
  answeredAt: number;
}

/**
 * Lets only so many calls to one server run at once. Without this, a burst opens more connections than a busy server
 * can accept in time, and their retries keep it so.
 */
export class Lanes {
  readonly #width: number;
  readonly #lanes = new Map<string, Lane>();

  constructor(width: number) {
    this.#width = width;
  }

  /** A call waits for as long as the server goes on answering others. After `patience` ms with no answer, it throws `silence()`. */
  async run<T>(server: string, patience: number, silence: () => Error, call: () => Promise<T>): Promise<T> {
    const lane = this.#lanes.get(server) ?? { running: 0, waiting: new Set(), answeredAt: -Infinity };
    this.#lanes.set(server, lane);
    if (lane.running < this.#width) lane.running++;
    else if (!(await turnIn(lane, patience))) throw silence();
    try {
      const answer = await call();
      lane.answeredAt = performance.now();
      return answer;
    } finally {
      const [next] = lane.waiting;
      if (next) next();
      else if (--lane.running === 0) this.#lanes.delete(server);
    }
  }
}

/** Resolves to whether it has taken over the place of a call that ended. */
function turnIn(lane: Lane, patience: number): Promise<boolean> {
  return new Promise((resolve) => {
    const leave = (hasPlace: boolean) => {
      clearTimeout(timer);
      lane.waiting.delete(go);
      resolve(hasPlace);
    };
    const go = () => leave(true);
    const check = () => {
      const left = lane.answeredAt + patience - performance.now();
      if (left > 0) timer = setTimeout(check, left);
      else leave(false);
    };
    let timer = setTimeout(check, patience);
    lane.waiting.add(go);
  });
}
