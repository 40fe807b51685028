import type { StoredRecord, StrongRef } from '../atproto/records.ts';
import type { Clock } from '../host/clock.ts';
import { Lru } from '../host/lru.ts';
import { TRUST_TTL } from './key-bindings.ts';

const MAX_RECORDS = 512;
const MAX_RECORD_LENGTH = 16 * 1024;

/** Records that were checked or written lately. A URI and CID always name the same content. */
export class VerifiedRecords {
  readonly #clock: Clock;
  readonly #entries = new Lru<{ record: StoredRecord<object>; expires: number }>(MAX_RECORDS);

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get({ uri, cid }: StrongRef): StoredRecord<object> | undefined {
    const entry = this.#entries.get(`${uri} ${cid}`);
    return entry && entry.expires > this.#clock.now() ? entry.record : undefined;
  }

  add(record: StoredRecord<object>): void {
    if (JSON.stringify(record.value).length > MAX_RECORD_LENGTH) return;
    this.#entries.set(`${record.uri} ${record.cid}`, { record, expires: this.#clock.now() + TRUST_TTL });
  }
}
