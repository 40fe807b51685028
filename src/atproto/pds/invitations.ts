import { type Clock, timestamp } from '../../host/clock.ts';
import { idOf } from '../../kinds/invitation-code.ts';
import type { Invitation } from '../../kinds/invitation.ts';
import type { Database } from '../../store/database.ts';
import { XrpcError } from '../xrpc.ts';

/** `market` is JSON for the newcomer. `introduced` is 1 once both vouches are written. */
export const INVITATION_TABLES = `
  CREATE TABLE invitations (
    hash TEXT PRIMARY KEY, inviter TEXT NOT NULL, label TEXT, market TEXT NOT NULL,
    createdAt INTEGER NOT NULL, expiresAt INTEGER NOT NULL, revoked INTEGER NOT NULL DEFAULT 0,
    member TEXT UNIQUE, introduced INTEGER NOT NULL DEFAULT 0
  );
  CREATE INDEX invitations_by_inviter ON invitations (inviter)`;

/** Invitations that are open or have been used. */
const MOST = { byMember: 20, inAll: 500 };
/** Of those that came to nothing, for each inviter. */
const SPENT_KEPT = 50;

export interface Row {
  hash: string;
  inviter: string;
  label: string | null;
  market: string;
  createdAt: number;
  expiresAt: number;
  /** With a member, this means that the member was removed. */
  revoked: number;
  member: string | null;
  introduced: number;
}

const COUNTS = '(member IS NOT NULL OR (revoked = 0 AND expiresAt > ?))';

/** Who invited whom. An account that nobody invited was made with the server's own code, and is an operator's. */
export class Invitations {
  readonly #db: Database;
  readonly #clock: Clock;
  /** Every write asks. */
  readonly #removed: Set<string>;

  constructor(db: Database, clock: Clock) {
    this.#db = db;
    this.#clock = clock;
    const sql = 'SELECT member FROM invitations WHERE member IS NOT NULL AND revoked = 1';
    this.#removed = new Set(db.all<{ member: string }>(sql).map(({ member }) => member));
  }

  get(hash: string): Row | undefined {
    return this.#db.get('SELECT * FROM invitations WHERE hash = ?', hash);
  }

  /** An operator sees them all, and a member its own. Oldest first. */
  visibleTo(did: string): Row[] {
    return this.#isOperator(did)
      ? this.#db.all('SELECT * FROM invitations ORDER BY rowid')
      : this.#db.all('SELECT * FROM invitations WHERE inviter = ? ORDER BY rowid', did);
  }

  isRemoved(did: string): boolean {
    return this.#removed.has(did);
  }

  add(draft: Pick<Row, 'hash' | 'inviter' | 'label' | 'market'>, life: number): Promise<Row> {
    const { hash, inviter, label, market } = draft;
    const db = this.#db;
    return db.write(() => {
      const now = this.#clock.now();
      if (this.get(hash)) throw new XrpcError(400, 'InvalidRequest', 'that secret has been used before');
      this.#checkRoom(inviter, now);
      const spent = `SELECT hash FROM invitations WHERE inviter = ? AND NOT ${COUNTS} ORDER BY rowid DESC`;
      db.run(`DELETE FROM invitations WHERE hash IN (${spent} LIMIT -1 OFFSET ${SPENT_KEPT})`, inviter, now);
      const values = [hash, inviter, label, market, now, now + life];
      db.run('INSERT INTO invitations VALUES (?, ?, ?, ?, ?, ?, 0, NULL, 0)', ...values);
      return { ...draft, createdAt: now, expiresAt: now + life, revoked: 0, member: null, introduced: 0 };
    });
  }

  /** Resolves to false if somebody has used it. */
  revoke(hash: string): Promise<boolean> {
    return this.#db.write(() => {
      this.#db.run('UPDATE invitations SET revoked = 1 WHERE hash = ? AND member IS NULL', hash);
      return !this.get(hash)?.member;
    });
  }

  /** Revokes the member's unused invitations too. Those whom it has brought in stay. */
  async remove(member: string): Promise<void> {
    const sql = 'UPDATE invitations SET revoked = 1 WHERE member = ? OR (inviter = ? AND member IS NULL)';
    await this.#db.write(() => this.#db.run(sql, member, member));
    this.#removed.add(member);
  }

  /** Call this inside the `write` that makes the account, so that both happen or neither does. */
  use(hash: string, member: string): void {
    this.checkOpen(this.get(hash));
    this.#db.run('UPDATE invitations SET member = ? WHERE hash = ?', member, hash);
  }

  markIntroduced(hash: string): Promise<void> {
    return this.#db.write(() => this.#db.run('UPDATE invitations SET introduced = 1 WHERE hash = ?', hash));
  }

  checkOpen(row: Row | undefined): void {
    if (!row) throw unknownCode();
    const { state, expiresAt } = this.describe(row);
    if (state === 'Expired')
      throw new XrpcError(400, 'InvitationExpired', `the code expired at ${expiresAt}`);
    if (state === 'Revoked') throw new XrpcError(400, 'InvitationRevoked', 'the code has been revoked');
    if (state !== 'Open') throw new XrpcError(400, 'InvitationUsed', 'the code has already been used');
  }

  describe({ hash, inviter, label, createdAt, expiresAt, revoked, member }: Row): Invitation {
    const unused = revoked ? 'Revoked' : expiresAt > this.#clock.now() ? 'Open' : 'Expired';
    return {
      id: idOf(hash),
      label: label ?? undefined,
      state: member ? (revoked ? 'Removed' : 'Joined') : unused,
      inviter,
      member: member ?? undefined,
      createdAt: timestamp(createdAt),
      expiresAt: timestamp(expiresAt),
    };
  }

  #isOperator(did: string): boolean {
    return !this.#db.get('SELECT 1 FROM invitations WHERE member = ?', did);
  }

  #checkRoom(inviter: string, now: number): void {
    const sql = `SELECT count(*) AS inAll, total(inviter = ?) AS own FROM invitations WHERE ${COUNTS}`;
    const { inAll = 0, own = 0 } = this.#db.get<{ inAll: number; own: number }>(sql, inviter, now) ?? {};
    if (inAll >= MOST.inAll) throw tooMany(`the market has its ${MOST.inAll} invitations`);
    if (own >= MOST.byMember && !this.#isOperator(inviter))
      throw tooMany(`a member may have ${MOST.byMember} invitations`);
  }
}

export function unknownCode(): XrpcError {
  return new XrpcError(400, 'InvalidInviteCode', 'the market does not know this code');
}

function tooMany(limit: string): XrpcError {
  return new XrpcError(400, 'TooManyInvitations', `${limit}, open or used, and no more`);
}
