import { useLayoutEffect, useState } from 'preact/hooks';

/** State that lives outside any one component. */
export class Value<T> {
  current: T;
  readonly #listeners = new Set<() => void>();

  constructor(initial: T) {
    this.current = initial;
  }

  set(next: T): void {
    this.current = next;
    for (const listener of this.#listeners) listener();
  }

  subscribe(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }
}

export function useValue<T>(value: Value<T>): T {
  const [, setSeen] = useState(() => value.current);
  useLayoutEffect(() => {
    const update = () => setSeen(() => value.current);
    update();
    return value.subscribe(update);
  }, [value]);
  return value.current;
}
