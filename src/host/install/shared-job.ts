export interface Waiter {
  onProgress?(message: string): void;
  signal?: AbortSignal;
}

/** Work that several callers wait for. It is stopped only when all of them have given up. */
export class SharedJob {
  readonly #waiters = new Set<Waiter>();
  readonly #stop = new AbortController();
  readonly #done: Promise<void>;
  #progress: string | undefined;

  constructor(work: (options: Required<Waiter>) => Promise<void>) {
    const onProgress = (message: string) => {
      this.#progress = message;
      for (const waiter of this.#waiters) waiter.onProgress?.(message);
    };
    this.#done = work({ signal: this.#stop.signal, onProgress }).finally(() => this.#stop.abort());
  }

  get running(): boolean {
    return !this.#stop.signal.aborted;
  }

  /** The last waiter to give up stays until the work has cleaned up after itself. */
  wait({ onProgress, signal }: Waiter): Promise<void> {
    const waiter = { onProgress };
    this.#waiters.add(waiter);
    if (this.#progress) onProgress?.(this.#progress);
    return new Promise((resolve, reject) => {
      const leave = () => {
        this.#waiters.delete(waiter);
        if (this.#waiters.size > 0) reject(signal?.reason);
        else this.#stop.abort(signal?.reason);
      };
      signal?.addEventListener('abort', leave, { once: true });
      void this.#done.then(resolve, reject).finally(() => signal?.removeEventListener('abort', leave));
    });
  }
}
