import type { Reading } from '../kinds/clocks.ts';
import type { Resource } from '../kinds/kind.ts';
import type { DaemonInfo } from '../kinds/local-api.ts';

export interface Where {
  /** Default: every workspace. */
  namespace?: string;
  name?: string;
}

/** All that an explanation is made from. What the asker may not see is left out. */
export interface Reader {
  list<T extends Resource>(plural: string, where?: Where): Promise<T[]>;
  pluralOf(kind: string): Promise<string | undefined>;
  replicas(): Promise<DaemonInfo['replicas']>;
  /** Those of our PDS and of these peers. */
  clocks(peers: string[]): Promise<Reading[]>;
}
