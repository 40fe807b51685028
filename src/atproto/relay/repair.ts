import { toBytes } from '@atcute/cbor';
import * as Repo from '@atcute/repo';
import { backoff, type Clock, delay, MINUTE } from '../../host/clock.ts';
import type { Log } from '../../host/log.ts';
import { Turns } from '../../host/turns.ts';
import type { Http } from '../../net/http.ts';
import { verifyCommit, writeCar } from '../commit.ts';
import type { Directory } from '../directory.ts';
import { bodyOf, xrpcUrl } from '../xrpc.ts';
import type { Catalog } from './catalog.ts';

const DOWNLOAD = { maxBytes: 128 * 1024 * 1024, timeoutMs: 2 * MINUTE };

export interface SourceParts {
  /** The origin of a PDS. */
  source: string;
  isInProcess: boolean;
  catalog: Catalog;
  directory: Directory;
  http: Http;
  clock: Clock;
  log: Log;
  /** Aborts when the relay closes. */
  signal: AbortSignal;
}

/** Reads a source's stale repos again, beside its stream, so that one bad repo holds up nothing else. */
export class Repair {
  readonly #parts: SourceParts;
  readonly #underWay = new Set<string>();
  readonly #downloads = new Turns();

  constructor(parts: SourceParts) {
    this.#parts = parts;
  }

  /** Call this whenever a repo may have become stale. */
  start(): void {
    const { source, catalog } = this.#parts;
    for (const did of catalog.stale(source)) if (!this.#underWay.has(did)) void this.#persist(did);
  }

  async #persist(did: string): Promise<void> {
    const { source, clock, log, signal } = this.#parts;
    this.#underWay.add(did);
    for (let attempt = 0; !signal.aborted; attempt++) {
      try {
        // One at a time, since each is held in memory whole.
        if (await this.#downloads.take(source, () => this.#read(did))) break;
      } catch (err) {
        if (!signal.aborted) log.warn({ err, did }, 'cannot read a repo');
      }
      await delay(clock, backoff(attempt, 100, 5 * MINUTE), signal);
    }
    this.#underWay.delete(did);
  }

  /** Resolves to whether the repo needs no more reading. */
  async #read(did: string): Promise<boolean> {
    const { source, catalog, directory, http } = this.#parts;
    const before = catalog.repo(did);
    if (!before?.active) return true;
    const url = xrpcUrl(source, 'com.atproto.sync.getRepo', { did });
    const car = bodyOf(await http.request(url, DOWNLOAD));
    const head = await verifyCommit(directory, did, car);
    const paths = Array.from(Repo.fromUint8Array(car), ({ collection, rkey }) => ({ collection, rkey }));
    return catalog.replace(before.rev, head, paths, toBytes(await writeCar(head, [])));
  }
}
