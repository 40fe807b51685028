import { randomBytes } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { parseJson } from '../../atproto/json.ts';
import { HOUR } from '../../host/clock.ts';
import { shortHash } from '../../host/hash.ts';
import * as z from '../../host/zod.ts';
import type { Secrets } from '../../vault/vault.ts';
import type { Gateway, Member } from '../context.ts';

export const SESSION_LIFE = 7 * 24 * HOUR;
/** For one member. One more ends the oldest. */
const MAX_SESSIONS = 16;

const FOLDER = 'gateway/sessions';
const Stored = z.object({ version: z.literal(1), expiresAt: z.number() });

export interface SignedIn {
  member: Member;
  /** Aborts when the session expires or is signed out of, or the member goes. */
  ended: AbortSignal;
}

export function forgetSessions(secrets: Secrets): Promise<void> {
  return secrets.removeAll(FOLDER);
}

/** The browsers that are signed in. The vault has only a hash of each one's token, and so they outlast a restart. */
export class BrowserSessions {
  readonly #gateway: Gateway;
  readonly #live = new Map<string, { ended: AbortSignal; end(): void }>();

  constructor(gateway: Gateway) {
    this.#gateway = gateway;
  }

  /** Returns the token, which begins with the workspace. */
  async open({ workspace }: Member): Promise<string> {
    const secrets = this.#gateway.vault.workspace(workspace);
    const others = await Promise.all(
      (await secrets.list(FOLDER)).map(async ({ path }) => ({ path, at: await expiryAt(secrets, path) })),
    );
    for (const { path } of others.toSorted((one, other) => other.at - one.at).slice(MAX_SESSIONS - 1))
      await this.#end(secrets, path);
    const token = `${workspace}.${randomBytes(32).toString('hex')}`;
    const expiresAt = this.#gateway.runtime.clock.now() + SESSION_LIFE;
    await secrets.put({ path: pathOf(token) }, JSON.stringify({ version: 1, expiresAt }));
    return token;
  }

  async find(token: string): Promise<SignedIn | undefined> {
    const { members, vault, runtime } = this.#gateway;
    const member = await members.ofWorkspace(workspaceOf(token)).catch(() => undefined);
    if (!member) return undefined;
    const path = pathOf(token);
    const left = (await expiryAt(vault.workspace(member.workspace), path)) - runtime.clock.now();
    if (left <= 0 || member.gone.aborted) return undefined;
    return { member, ended: (this.#live.get(path) ?? this.#watch(member, path, left)).ended };
  }

  async close(token: string): Promise<void> {
    const found = await this.find(token);
    if (found) await this.#end(this.#gateway.vault.workspace(found.member.workspace), pathOf(token));
  }

  #watch({ gone }: Member, path: string, left: number) {
    const over = new AbortController();
    setMaxListeners(0, over.signal);
    const end = () => {
      this.#live.delete(path);
      cancel();
      over.abort();
    };
    const cancel = this.#gateway.runtime.clock.after(left, end);
    gone.addEventListener('abort', end, { signal: over.signal });
    const session = { ended: over.signal, end };
    this.#live.set(path, session);
    return session;
  }

  async #end(secrets: Secrets, path: string): Promise<void> {
    await secrets.remove(path);
    this.#live.get(path)?.end();
  }
}

const workspaceOf = (token: string) => token.split('.')[0] ?? '';
const pathOf = (token: string) => `${FOLDER}/${shortHash(token, 48)}`;

async function expiryAt(secrets: Secrets, path: string): Promise<number> {
  return Stored.safeParse(parseJson((await secrets.get({ path })) ?? '')).data?.expiresAt ?? 0;
}
