import type { Directory } from '../atproto/directory.ts';
import { InFlight } from '../atproto/in-flight.ts';
import type { StoredRecord } from '../atproto/records.ts';
import type { Repos } from '../atproto/repos.ts';
import { type Clock, MINUTE } from '../host/clock.ts';
import { Lru } from '../host/lru.ts';
import { signersOf } from './attestation.ts';
import { authorOf, invalid } from './refs.ts';
import { keyBindingUri } from './uris.ts';

/** How long a key that its owner has disowned may still be believed. */
export const TRUST_TTL = 5 * MINUTE;

interface Sources {
  directory: Directory;
  repos: Repos;
  clock: Clock;
}

/**
 * Knows which keys sign for which DID. Only the DID's own document and repo have a say. A signature's `issuer`
 * has none: the signer picks it, so believing it would let anyone with a DID sign for anyone else.
 */
export class KeyBindings {
  readonly #sources: Sources;
  readonly #boundUntil = new Lru<number>(1024);
  readonly #lookups = new InFlight<boolean>();

  constructor(sources: Sources) {
    this.#sources = sources;
  }

  /** Throws when a lookup fails. A "no" is never remembered. */
  async includesAny(did: string, keys: readonly string[]): Promise<boolean> {
    const now = this.#sources.clock.now();
    for (const key of keys) {
      const pair = `${did} ${key}`;
      if ((this.#boundUntil.get(pair) ?? 0) > now) return true;
      if (await this.#lookups.share(pair, () => this.#lookUp(did, key))) {
        this.#boundUntil.set(pair, now + TRUST_TTL);
        return true;
      }
    }
    return false;
  }

  async #lookUp(did: string, key: string): Promise<boolean> {
    const { directory, repos } = this.#sources;
    if ((await directory.keys(did)).includes(key)) return true;
    const binding = await repos.get(keyBindingUri(did, key));
    if (binding?.value.keyId === key && binding.value.challenge === did) return true;
    // The key may have been added since the document was cached.
    return (await directory.keys(did, { fresh: true })).includes(key);
  }
}

/** Throws `InvalidRecord` unless the record is signed and, when `bindings` are given, by a key of its author. */
export async function checkSignature(
  record: StoredRecord<object>,
  bindings: KeyBindings | undefined,
): Promise<void> {
  const author = authorOf(record);
  const signers = await signersOf(record.value, author);
  if (signers.length === 0) throw invalid(record, 'has no valid signature');
  if (bindings && !(await bindings.includesAny(author, signers))) {
    throw invalid(record, "is signed by a key that is not its author's");
  }
}
