import { useEffect, useRef, useState } from 'preact/hooks';

export interface Action<Args extends unknown[]> {
  /** Never rejects, and does nothing while an earlier run is under way. */
  run: (...args: Args) => Promise<void>;
  busy: boolean;
  error: unknown;
}

/** Something that the user sets off, with what a button and an error notice need. */
export function useAction<Args extends unknown[]>(work: (...args: Args) => Promise<unknown>): Action<Args> {
  const [state, setState] = useState<{ busy: boolean; error: unknown }>({ busy: false, error: undefined });
  const running = useRef(false);
  async function run(...args: Args) {
    if (running.current) return;
    running.current = true;
    setState({ busy: true, error: undefined });
    try {
      await work(...args);
      setState({ busy: false, error: undefined });
    } catch (error) {
      setState({ busy: false, error });
    }
    running.current = false;
  }
  return { ...state, run };
}

export interface Loaded<T> {
  value?: T;
  error?: unknown;
  reload: () => void;
}

/** Loads now, and again when `version` changes. The last answer stays until the next one is in. */
export function useLoad<T>(load: (signal: AbortSignal) => Promise<T>, version: unknown = 0): Loaded<T> {
  const [state, setState] = useState<Omit<Loaded<T>, 'reload'>>({});
  const [attempt, setAttempt] = useState(0);
  const latest = useRef(load);
  latest.current = load;
  useEffect(() => {
    const stale = new AbortController();
    latest.current(stale.signal).then(
      (value) => stale.signal.aborted || setState({ value }),
      (error: unknown) => stale.signal.aborted || setState({ error }),
    );
    return () => stale.abort();
  }, [version, attempt]);
  return { ...state, reload: () => setAttempt((count) => count + 1) };
}
