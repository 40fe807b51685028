import { atUri, parseAtUri, type StoredRecord } from '../atproto/records.ts';
import { XrpcError } from '../atproto/xrpc.ts';
import { unlessAborted } from '../host/abort.ts';
import { hasReason, messageOf, TenderError } from '../host/errors.ts';
import { changeIndex, type IndexChange } from '../market/infra-index.ts';
import { hasEnded, type InfraCollection, recordKeys, statusIn } from '../market/infra-record.ts';
import type { Party } from '../market/party.ts';

/** The repo of a workspace's Requester, as a mirror uses it. Every failure has a reason of ours, never a server's. */
export class OwnerRepo {
  readonly #party: Party;
  readonly #signal: AbortSignal;

  constructor(party: Party, signal: AbortSignal) {
    this.#party = party;
    this.#signal = signal;
  }

  /** Undefined only if the repo says that there is no such record. */
  async get(uri: string): Promise<StoredRecord | undefined> {
    const { did, repos } = this.#party;
    if (parseAtUri(uri).did !== did) {
      throw new TenderError(
        'AccountChanged',
        `${uri} is not in the repo of the Requester, which is now ${did}`,
        {
          next: 'To start a record there, apply it without spec.record, and then with it.',
        },
      );
    }
    return this.#call(() => repos.get(uri));
  }

  /** The first of the deployment's keys that is free, or that holds a live record of `writer`. */
  async freeUri(collection: InfraCollection, name: string, writer: string): Promise<string> {
    for (const rkey of recordKeys(name, writer)) {
      const uri = atUri(this.#party.did, collection, rkey);
      const found = await this.get(uri);
      if (!found || (statusIn(found.value)?.writer === writer && !hasEnded(found.value))) return uri;
    }
    throw new TenderError('NoFreeKey', `every record key for "${name}" is taken`, {
      next: 'Remove some of its ended records, or give it another name.',
    });
  }

  /** Only over the record that was read, or where there was none. */
  swap(uri: string, value: object, before: StoredRecord | undefined): Promise<void> {
    const { collection, rkey } = parseAtUri(uri);
    return this.#call(() => this.#party.account.swap(collection, rkey, value, before?.cid ?? null));
  }

  changeIndex(change: IndexChange): Promise<void> {
    return this.#call(() => changeIndex(this.#party, change));
  }

  async #call<T>(call: () => Promise<T>): Promise<T> {
    try {
      return await unlessAborted(this.#signal, call);
    } catch (cause) {
      if (hasReason(cause, 'InvalidSwap'))
        throw new TenderError('RecordChanged', 'another client wrote to the repo first', { cause });
      const isRefusal = cause instanceof XrpcError && cause.status < 500;
      if (!isRefusal && hasReason(cause, 'IndexFull', 'InvalidIndex')) throw cause;
      throw isRefusal
        ? new TenderError('RepoRefused', `the repo's server refused: ${messageOf(cause)}`, { cause })
        : new TenderError('RecordUnavailable', `the repo cannot be reached: ${messageOf(cause)}`, { cause });
    }
  }
}
