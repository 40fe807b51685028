import { randomUUID } from 'node:crypto';
import { EventEmitter } from 'node:events';
import type { Clock } from '../../host/clock.ts';
import { eachAtOnce } from '../../host/each.ts';
import { TenderError } from '../../host/errors.ts';
import type { Log } from '../../host/log.ts';
import { Turns } from '../../host/turns.ts';
import { describeVault, type VaultServer } from '../../kinds/vault-choice.ts';
import type { Secrets, Vault } from '../vault.ts';
import { Connection } from './connection.ts';
import { Kv, type Words } from './kv.ts';
import { Login } from './login.ts';
import { Monitor } from './monitor.ts';

/** Says which format the prefix is in, and tells it from any other. No workspace can have this name. */
const MARK = ['_tender'];
const SCRATCH = ['_probe'];
const FORMAT = '1';
const AT_ONCE = 8;

export interface ServerVaultOptions {
  server: VaultServer;
  /** Of the vault that is expected there. Without it, any is taken, and an empty prefix becomes a new one. */
  id?: string;
  env: NodeJS.ProcessEnv;
  clock: Clock;
  log: Log;
}

/** Secrets on OpenBao or Vault. Each path is the secret PREFIX/WORKSPACE/PATH, and its keys are that secret's. */
export class ServerVault implements Vault {
  readonly health: Monitor;
  id: string | undefined;
  readonly #server: VaultServer;
  readonly #connection: Connection;
  readonly #login: Login;
  readonly #kv: Kv;
  readonly #turns = new Turns();
  readonly #news = new EventEmitter().setMaxListeners(0);

  /** The vault may be away: `health` says. */
  static async open(options: ServerVaultOptions): Promise<ServerVault> {
    const vault = new ServerVault(options);
    await vault.health.check();
    return vault;
  }

  private constructor({ server, id, env, clock, log }: ServerVaultOptions) {
    this.id = id;
    this.#server = server;
    this.#connection = new Connection(server, env);
    this.#login = new Login(this.#connection, server, env, clock);
    this.#kv = new Kv(this.#login, server);
    this.health = new Monitor(
      { run: (thorough) => this.#probe(thorough), dueAt: () => this.#login.dueAt },
      clock,
      log,
    );
  }

  workspace(workspace: string): Secrets {
    const wordsOf = (path?: string) => [workspace, ...(path?.split('/') ?? [])];
    const folderOf = (prefix?: string) => wordsOf(prefix?.replace(/\/$/, ''));
    const topic = `written in ${workspace}`;
    const get: Secrets['get'] = async ({ path, key = 'value' }) => (await this.#read(wordsOf(path))).get(key);
    return {
      get,
      put: async ({ path, key = 'value' }, value) => {
        await this.#update(wordsOf(path), key, () => value);
        this.#news.emit(topic, path);
      },
      ensure: async ({ path, key = 'value' }, make) => {
        const known = await get({ path, key });
        if (known !== undefined) return known;
        const made = await make();
        const stored = await this.#update(wordsOf(path), key, (found) => found ?? made);
        this.#news.emit(topic, path);
        return stored;
      },
      remove: (path) => this.#destroy(wordsOf(path)),
      removeAll: async (prefix) =>
        eachAtOnce(await this.#tree(folderOf(prefix)), AT_ONCE, (words) => this.#destroy(words)),
      list: async (prefix) => {
        const places: { path: string; key: string }[] = [];
        const paths = (await this.#tree(folderOf(prefix))).filter((words) => words.length > 1);
        await eachAtOnce(paths, AT_ONCE, async (words) => {
          for (const key of (await this.#read(words)).keys())
            places.push({ path: words.slice(1).join('/'), key });
        });
        return places.toSorted((a, b) => compare(a.path, b.path) || compare(a.key, b.key));
      },
      watch: (listener) => {
        this.#news.on(topic, listener);
        return () => void this.#news.off(topic, listener);
      },
      health: this.health,
    };
  }

  async workspaces(): Promise<string[]> {
    const entries = await this.health.attempt(() => this.#kv.list([]));
    return entries.filter(({ isFolder }) => isFolder).map(({ word }) => word);
  }

  close(): void {
    this.health.stop();
    this.#connection.close();
  }

  async #read(words: Words): Promise<Map<string, string>> {
    return (await this.health.attempt(() => this.#kv.read(words))).values;
  }

  /** Check-and-set keeps other processes from losing each other's keys. Taking turns spares ours the retries. */
  #update(words: Words, key: string, change: (found?: string) => string): Promise<string> {
    return this.#inTurn(words, async () => {
      for (;;) {
        const { values, version } = await this.#kv.read(words);
        const value = change(values.get(key));
        if (value === values.get(key)) return value;
        if (await this.#kv.write(words, { values: values.set(key, value), version })) return value;
      }
    });
  }

  #destroy(words: Words): Promise<void> {
    return this.#inTurn(words, () => this.#kv.destroy(words));
  }

  #inTurn<T>(words: Words, work: () => Promise<T>): Promise<T> {
    return this.#turns.take(words.join('/'), () => this.health.attempt(work));
  }

  /** `top` itself, which may hold nothing, and every secret below it. */
  async #tree(top: Words): Promise<Words[]> {
    const found = [top];
    for (let level = [top]; level.length > 0;) {
      const below: Words[] = [];
      await eachAtOnce(level, AT_ONCE, async (folder) => {
        for (const { word, isFolder } of await this.health.attempt(() => this.#kv.list(folder)))
          (isFolder ? below : found).push([...folder, word]);
      });
      level = below;
    }
    return found;
  }

  async #probe(thorough: boolean): Promise<void> {
    await this.#login.renew();
    await this.#checkMark();
    if (!thorough) return;
    // A full disk, a lost quorum or half a policy lets reads through. Being turned down by check-and-set is no fault.
    await this.#kv.write(SCRATCH, { values: new Map([['value', '']]), version: 0 });
    await Promise.all([this.#kv.destroy(SCRATCH), this.#kv.list([])]);
  }

  /** A server that has lost our secrets answers "there is none" to every read, and we would make new keys. */
  async #checkMark(): Promise<void> {
    const { values, version } = await this.#kv.read(MARK);
    if (!this.id && values.size === 0) {
      await this.#kv.write(MARK, { values: values.set('format', FORMAT).set('id', randomUUID()), version });
      return this.#checkMark();
    }
    const place = describeVault(this.#server);
    if (values.get('id') !== (this.id ??= values.get('id')))
      throw new TenderError('VaultReplaced', `${place} does not hold this home's secrets`, {
        next: 'Restore that server from its backup. If the secrets are elsewhere now, say where: tender up --vault URL',
      });
    if (values.get('format') !== FORMAT)
      throw new TenderError('NewerFormat', `${place} was written by a newer Tender`, {
        next: 'Upgrade Tender.',
      });
  }
}

function compare(a: string, b: string): number {
  return Number(a > b) - Number(a < b);
}
