export const EPOCH = Date.UTC(2030, 0, 1);

/** Virtual time. Events run one at a time, by their time and then in the order in which they were made. */
export class Scheduler {
  now = EPOCH;
  steps = 0;
  /** Latest first. */
  #events = [];

  /** Returns a function that cancels the call. */
  after(ms, callback) {
    const event = { at: this.now + (ms > 0 ? Math.ceil(ms) : 0), callback };
    let [low, high] = [0, this.#events.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.#events[middle].at > event.at) low = middle + 1;
      else high = middle;
    }
    this.#events.splice(low, 0, event);
    return () => void (event.callback = undefined);
  }

  /**
   * A step is one event, and every promise that it settles. `goOn` is asked between steps. Node's event loop gets no
   * turn until the end, so no real timer, file or socket can come between two of them.
   */
  run(goOn) {
    return new Promise((resolve, reject) => {
      const whenSettled = () => process.nextTick(step);
      const step = () => {
        try {
          if (!goOn()) return resolve();
          let event;
          do event = this.#events.pop();
          while (event && !event.callback);
          if (!event) throw new Error('the scenario waits, and nothing is left to happen');
          this.now = event.at;
          this.steps++;
          event.callback();
          void Promise.resolve().then(whenSettled);
        } catch (error) {
          reject(error);
        }
      };
      void Promise.resolve().then(whenSettled);
    });
  }
}
