import { TenderError } from '../../host/errors.ts';
import { Lru } from '../../host/lru.ts';
import { generateSecret, importKey, type SigningKey } from '../keys.ts';

/** Where a PDS keeps what must not be in its database. Names hold lower-case letters, digits and `-`. */
export interface Secrets {
  get(name: string): Promise<string | undefined>;
  put(name: string, value: string): Promise<void>;
}

/** The named secret, made on first use. */
export async function ensureSecret(secrets: Secrets, name: string): Promise<string> {
  const known = await secrets.get(name);
  if (known) return known;
  const secret = generateSecret();
  await secrets.put(name, secret);
  return secret;
}

/** The accounts' signing keys. Importing a key costs more than signing with it, so they are kept at hand. */
export class Keyring {
  readonly #secrets: Secrets;
  readonly #keys = new Lru<SigningKey>(256);

  constructor(secrets: Secrets) {
    this.#secrets = secrets;
  }

  async add(did: string, secret: string, key: SigningKey): Promise<void> {
    await this.#secrets.put(secretName(did), secret);
    this.#keys.set(did, key);
  }

  async signingKey(did: string): Promise<SigningKey> {
    const known = this.#keys.get(did);
    if (known) return known;
    const secret = await this.#secrets.get(secretName(did));
    if (!secret) throw new TenderError('MissingSecret', `the vault has no signing key for ${did}`);
    const key = await importKey(secret);
    this.#keys.set(did, key);
    return key;
  }
}

function secretName(did: string): string {
  return `signing-key-${did.slice('did:plc:'.length)}`;
}
