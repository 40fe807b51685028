import { TenderError } from '../../host/errors.ts';
import type { VaultServer } from '../../kinds/vault-choice.ts';
import { refusal, type Reply } from './connection.ts';
import type { Login } from './login.ts';

/** The words of a path below the prefix. */
export type Words = readonly string[];

export interface Entry {
  values: Map<string, string>;
  /** 0 if there has been none. */
  version: number;
}

/** The part of a KV version 2 engine that is below our prefix. */
export class Kv {
  readonly #login: Login;
  readonly #server: VaultServer;

  constructor(login: Login, server: VaultServer) {
    this.#login = login;
    this.#server = server;
  }

  async read(words: Words): Promise<Entry> {
    const reply = await this.#call('GET', 'data', words);
    const { data, metadata } = (reply.data ?? {}) as { data?: object | null; metadata?: { version: number } };
    // A secret that someone has deleted softly is a 404 with a version, which the next write must name.
    if (!metadata && !isAbsent(reply)) throw this.#refusal(reply);
    const values = Object.entries(data ?? {}).map(
      ([key, value]) => [key, typeof value === 'string' ? value : JSON.stringify(value)] as const,
    );
    return { values: new Map(values), version: metadata?.version ?? 0 };
  }

  /** False if the secret is no longer at `version`. */
  async write(words: Words, { values, version }: Entry): Promise<boolean> {
    const body = { options: { cas: version }, data: Object.fromEntries(values) };
    const reply = await this.#call('POST', 'data', words, body);
    if (reply.status === 400 && reply.complaint.includes('did not match the current version')) return false;
    if (!reply.data?.version) throw this.#refusal(reply);
    return true;
  }

  /** With every earlier version. */
  async destroy(words: Words): Promise<void> {
    const reply = await this.#call('DELETE', 'metadata', words);
    if (reply.status >= 300) throw this.#refusal(reply);
  }

  /** What is directly below `words`. A word can be both a secret and a folder. */
  async list(words: Words): Promise<{ word: string; isFolder: boolean }[]> {
    const reply = await this.#call('GET', 'metadata', words, undefined, '/?list=true');
    if (isAbsent(reply)) return [];
    if (!reply.data) throw this.#refusal(reply);
    return ((reply.data.keys ?? []) as string[]).map((name) => ({
      word: unescapeWord(name.replace(/\/$/, '')),
      isFolder: name.endsWith('/'),
    }));
  }

  #call(method: string, tree: string, words: Words, body?: object, query = ''): Promise<Reply> {
    const { mount, prefix } = this.#server;
    return this.#login.call(method, [mount, tree, prefix, ...words.map(escapeWord)].join('/') + query, body);
  }

  #refusal(reply: Reply): TenderError {
    const { url, mount, prefix } = this.#server;
    if (reply.status === 403)
      return new TenderError('VaultDenied', `the vault at ${url} denies access to ${mount}/${prefix}`, {
        next: `Give the token or role the policy from: tender vault policy --mount ${mount} --prefix ${prefix}`,
      });
    if (reply.status === 404 || reply.status < 300)
      return new TenderError('VaultMount', `the vault at ${url} has no KV version 2 engine at ${mount}`, {
        next: `Name another with --vault-mount, or enable one: vault secrets enable -path=${mount} kv-v2`,
      });
    return refusal(url, reply);
  }
}

/** A missing engine is a 404 too, but one with a complaint. */
function isAbsent({ status, complaint }: Reply): boolean {
  return status === 404 && complaint === '';
}

/** No word can climb out of its folder or end the URL's path. The server also refuses ".." inside a word, and a last ".". */
function escapeWord(word: string): string {
  return word.replace(/[^\w.:-]|^\.|\.(?=\.|$)/g, (char) => `~${char.charCodeAt(0).toString(16)}~`) || '~';
}

function unescapeWord(name: string): string {
  return name
    .replace(/^~$/, '')
    .replace(/~([\da-f]{1,4})~/g, (_, hex: string) => String.fromCharCode(parseInt(hex, 16)));
}
