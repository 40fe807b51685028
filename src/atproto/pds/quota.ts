import { Allowance } from '../../host/allowance.ts';
import { type Clock, MINUTE, SECOND } from '../../host/clock.ts';
import { formatSize } from '../../kinds/quantity.ts';
import { refuseFor } from '../limits.ts';
import { XrpcError } from '../xrpc.ts';
import type { RecordChange, RepoStore } from './repo-store.ts';

export interface QuotaSettings {
  writesPerMinute: number;
  /** Of a repo's records. */
  bytes: number;
}

/** A record counts as one more write for each of these that it holds. */
const BYTES_PER_WRITE = 16 * 1024;
/** How far past its size a repo may go in order to end its contracts. */
const ENDING_ROOM = 1.1;
const RECOUNT_AFTER = 10 * SECOND;

/** What each account may write. */
export class Quota {
  readonly #repos: RepoStore;
  readonly #clock: Clock;
  readonly #bytes: number;
  readonly #writes: Allowance;
  /** Never too low: what a write replaces or deletes is taken off only by the next count. */
  readonly #sizes = new Map<string, { bytes: number; countedAt: number }>();

  constructor(repos: RepoStore, clock: Clock, { writesPerMinute, bytes }: QuotaSettings) {
    this.#repos = repos;
    this.#clock = clock;
    this.#bytes = bytes;
    this.#writes = new Allowance(clock, writesPerMinute, MINUTE);
  }

  /** Throws 429 if waiting would help, and else 413. Endings have an allowance of their own, which other writes cannot use up. */
  spend(did: string, changes: readonly RecordChange[], isEnding: boolean): void {
    const added = changes.reduce((sum, { block }) => sum + (block?.bytes.length ?? 0), 0);
    const cost = Math.max(1, changes.length) + Math.floor(added / BYTES_PER_WRITE);
    refuseFor(this.#writes.take(`${did} ${isEnding}`, cost), 'writes');
    if (added === 0) return;

    const room = this.#bytes * (isEnding ? ENDING_ROOM : 1) - added;
    let size = this.#sizes.get(did) ?? this.#count(did);
    if (size.bytes > room && this.#clock.now() - size.countedAt >= RECOUNT_AFTER) size = this.#count(did);
    if (size.bytes > room) {
      const limit = formatSize(this.#bytes);
      const message = `the repo is at its limit of ${limit}: the market's operator can raise the Pds's spec.quota.size`;
      throw new XrpcError(413, 'QuotaExceeded', message);
    }
    size.bytes += added;
  }

  #count(did: string) {
    const size = { bytes: this.#repos.size(did), countedAt: this.#clock.now() };
    this.#sizes.set(did, size);
    return size;
  }
}
