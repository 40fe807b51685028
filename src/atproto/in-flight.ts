/** Lets callers that want the same thing at the same time share one piece of work. */
export class InFlight<Result> {
  readonly #running = new Map<string, Promise<Result>>();

  share(key: string, work: () => Promise<Result>): Promise<Result> {
    let running = this.#running.get(key);
    if (!running) {
      running = work().finally(() => this.#running.delete(key));
      this.#running.set(key, running);
    }
    return running;
  }
}
