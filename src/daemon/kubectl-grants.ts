import { randomBytes } from 'node:crypto';
import type { Socket } from 'node:net';
import type { HttpBindings } from '@hono/node-server';
import type { MiddlewareHandler } from 'hono';
import { type Clock, SECOND, timestamp } from '../host/clock.ts';
import { TenderError } from '../host/errors.ts';
import { sha256 } from '../host/hash.ts';
import type { Grant } from '../kinds/local-api.ts';
import { type KubectlAccess, readAccess, writeAccess } from './kubectl-file.ts';

const MAX_GRANTS = 1000;

const hashOf = (token: string) => sha256(token).toString('hex');

/** The tokens that kubeconfigs carry. Only their hashes are kept. */
export class KubectlGrants {
  readonly #file: string;
  readonly #clock: Clock;
  #access: KubectlAccess;
  /** The hash that each connection last came with, so that its watches end with its grant. */
  readonly #callers = new Map<Socket, string>();
  #cancelExpiry = () => {};

  constructor(file: string, clock: Clock) {
    this.#file = file;
    this.#clock = clock;
    this.#access = readAccess(file);
    this.#enforce();
  }

  /** Kept with the grants, since their kubeconfigs name it. */
  get port(): number | undefined {
    return this.#access.port;
  }

  /** Those that still work, oldest first. */
  list(): Grant[] {
    return this.#live().map(({ tokenHash: _, ...grant }) => grant);
  }

  issue(ttlSeconds: number, port: number): Grant & { token: string } {
    const live = this.#live();
    if (live.length >= MAX_GRANTS) {
      throw new TenderError('Conflict', `${MAX_GRANTS} kubeconfigs are out already`, {
        next: 'Revoke some, or all with: tender kubeconfig revoke --all',
      });
    }
    const [token, now] = [randomBytes(32).toString('base64url'), this.#clock.now()];
    const grant = {
      id: randomBytes(5).toString('hex'),
      issuedAt: timestamp(now),
      expiresAt: timestamp(now + ttlSeconds * SECOND),
    };
    this.#keep({ port, grants: [...live, { ...grant, tokenHash: hashOf(token) }] });
    return { ...grant, token };
  }

  revoke(id: string): void {
    const live = this.#live();
    if (!live.some((grant) => grant.id === id))
      throw new TenderError('NotFound', `there is no kubeconfig "${id}"`, {
        next: 'See: tender kubeconfig list',
      });
    this.#keep({ grants: live.filter((grant) => grant.id !== id) });
  }

  readonly authenticate: MiddlewareHandler<{ Bindings: HttpBindings }> = (c, next) => {
    const hash = hashOf(/^Bearer (.+)$/i.exec(c.req.header('authorization') ?? '')?.[1] ?? '');
    const grant = this.#access.grants.find(({ tokenHash }) => tokenHash === hash);
    if (!grant || !this.#isLive(grant))
      throw new TenderError(
        'Unauthorized',
        'the token is missing, expired or revoked: run "tender kubeconfig"',
      );
    const { socket } = c.env.incoming;
    if (!this.#callers.has(socket)) socket.once('close', () => this.#callers.delete(socket));
    this.#callers.set(socket, hash);
    return next();
  };

  close(): void {
    this.#cancelExpiry();
  }

  #isLive({ expiresAt }: Grant): boolean {
    return Date.parse(expiresAt) > this.#clock.now();
  }

  #live(): KubectlAccess['grants'] {
    return this.#access.grants.filter((grant) => this.#isLive(grant));
  }

  #keep(change: Partial<KubectlAccess>): void {
    const next = { ...this.#access, ...change };
    writeAccess(this.#file, next);
    this.#access = next;
    this.#enforce();
  }

  /** Cuts off whoever has no grant any more, now and at the next expiry. */
  #enforce(): void {
    const live = this.#live();
    for (const [socket, hash] of this.#callers)
      if (!live.some(({ tokenHash }) => tokenHash === hash)) socket.destroy();
    this.#cancelExpiry();
    const soonest = Math.min(...live.map(({ expiresAt }) => Date.parse(expiresAt)));
    if (live.length > 0)
      this.#cancelExpiry = this.#clock.after(soonest - this.#clock.now(), () => this.#enforce());
  }
}
