import type { SecretRef } from '../kinds/fields.ts';

/** The secrets of one workspace. No path leads out of it. A path holds values by key; the default key is `value`. */
export interface Secrets {
  /** Undefined means that there surely is none. A failed read throws. */
  get(ref: SecretRef): Promise<string | undefined>;
  put(ref: SecretRef, value: string): Promise<void>;
  /** The value that is there, or else a new one from `make`. Callers who race get the same value. */
  ensure(ref: SecretRef, make: () => string | Promise<string>): Promise<string>;
  /** Removes every key at `path`. It is no error if there is none. */
  remove(path: string): Promise<void>;
  /** Removes `prefix` and every path below it. Words match whole: `clusters/a` spares `clusters/ab`. */
  removeAll(prefix: string): Promise<void>;
  /** Every place that holds a value, in order. */
  list(): Promise<{ path: string; key: string }[]>;
  /** Tells of each path that has been given a value. Returns a function that stops the calls. */
  watch(listener: (path: string) => void): () => void;
}

export interface Vault {
  workspace(name: string): Secrets;
}
