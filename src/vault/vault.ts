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
}

export interface Vault {
  workspace(name: string): Secrets;
}
