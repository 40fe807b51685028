import type { Outage } from '../host/errors.ts';
import type { SecretRef } from '../kinds/fields.ts';

/**
 * The secrets of one workspace. No path leads out of it. A path holds values by key; the default key is `value`.
 * While the vault is away, every read and write throws an `Outage`. Such a write may have been made all the same.
 */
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
  /** Every place that holds a value, in order. With `prefix`, those at it and below it. */
  list(prefix?: string): Promise<{ path: string; key: string }[]>;
  /** Tells of each path that this process has given a value. Returns a function that stops the calls. */
  watch(listener: (path: string) => void): () => void;
  readonly health: VaultHealth;
}

export interface Vault {
  workspace(name: string): Secrets;
  /** Those that hold a secret. */
  workspaces(): Promise<string[]>;
  readonly health: VaultHealth;
  close(): void;
}

/** Known without asking, so it costs nothing to read. */
export interface VaultHealth {
  /** Why the vault does not work now. */
  readonly outage: Outage | undefined;
  /** Since when it is known to have worked without a break. During an outage, now. */
  readonly steadySince: number;
}
