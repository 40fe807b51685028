import type { Context, Hono } from 'hono';
import { SECOND } from '../../host/clock.ts';
import { Turns } from '../../host/turns.ts';
import * as z from '../../host/zod.ts';
import { hashOf, idOf } from '../../kinds/invitation-code.ts';
import { INVITATION_METHODS as METHODS, INVITATION_SECONDS, LABEL_PATTERN } from '../../kinds/invitation.ts';
import { readBody } from '../xrpc-server.ts';
import { XrpcError } from '../xrpc.ts';
import type { Accounts } from './accounts.ts';
import type { Committer } from './committer.ts';
import type { Guesses } from './guesses.ts';
import { type Invitations, type Row, unknownCode } from './invitations.ts';
import type { Quota } from './quota.ts';
import type { Sessions } from './sessions.ts';
import { encodeRecord } from './writes.ts';

/** What a PDS has to know of the market whose members it hosts. */
export interface MarketRules {
  /** The PEM that codes pin. */
  authority?: string | undefined;
  /** A record, whose key is a DID, that says that its author trusts that DID. */
  vouch: { collection: string; value(): Record<string, unknown> };
  /** Whether records of this collection serve to end a contract. */
  isEnding(collection: string): boolean;
}

const NewInvitation = z.object({
  hash: z.hash('sha256').lowercase(),
  label: z.string().regex(LABEL_PATTERN).optional(),
  seconds: z.int().min(1).max(INVITATION_SECONDS.longest),
  market: z.string().max(8192),
});
const Choice = z.object({ which: z.string().max(2048) });
const Redemption = z.object({ secret: z.string().max(256), password: z.string().max(256) });

interface Parts {
  accounts: Accounts;
  invitations: Invitations;
  sessions: Sessions;
  committer: Committer;
  guesses: Guesses;
  quota: Quota | undefined;
  rules: MarketRules;
}

export function serveInvitations(app: Hono, parts: Parts): void {
  const { accounts, invitations, sessions, committer, guesses, quota, rules } = parts;
  const turns = new Turns();

  /** The caller of a method that changes something. */
  function memberOf(c: Context): string {
    const did = sessions.caller(c);
    if (invitations.isRemoved(did)) throw removed();
    quota?.spend(did, [], false);
    return did;
  }

  /** By id, label or member's DID. A label may have been used again, so it stands for the one in `state`. */
  async function chosen(c: Context, state: 'Open' | 'Joined'): Promise<Row> {
    const caller = memberOf(c);
    const { which } = await readBody(c, Choice);
    const named = invitations
      .visibleTo(caller)
      .filter(({ hash, label, member }) => [idOf(hash), label, member].includes(which));
    const fitting = named.filter((row) => invitations.describe(row).state === state);
    if (fitting.length > 1) throw new XrpcError(400, 'Ambiguous', `several invitations are for "${which}"`);
    const row = fitting[0] ?? named.at(-1);
    if (!row) throw new XrpcError(400, 'NotFound', `no invitation of yours goes by "${which}"`);
    return row;
  }

  // The server holds every account's key, so it can do this while the inviter is away.
  async function setVouch(voucher: string, rkey: string, stands: boolean): Promise<void> {
    const { collection, value } = rules.vouch;
    const block = stands ? encodeRecord(collection, value()) : null;
    await committer.commit(voucher, [{ collection, rkey, block }]);
  }

  /** The password makes the account, and is the proof with which that same newcomer can ask again. */
  async function admit(hash: string, password: string): Promise<string> {
    const row = invitations.get(hash);
    if (row?.member && accounts.hasPassword(row.member, password)) {
      if (row.revoked) throw removed();
      return row.member;
    }
    invitations.checkOpen(row);
    const handle = `member-${hash.slice(0, 16)}.tender.test`;
    return (await accounts.create(handle, password, (did) => invitations.use(hash, did))).did;
  }

  app.post(`/xrpc/${METHODS.create}`, async (c) => {
    const inviter = memberOf(c);
    const { hash, label = null, seconds, market } = await readBody(c, NewInvitation);
    const row = await invitations.add({ hash, inviter, label, market }, seconds * SECOND);
    return c.json(invitations.describe(row));
  });

  app.get(`/xrpc/${METHODS.list}`, (c) =>
    c.json({ items: invitations.visibleTo(sessions.caller(c)).map((row) => invitations.describe(row)) }),
  );

  app.post(`/xrpc/${METHODS.revoke}`, async (c) => {
    const row = await chosen(c, 'Open');
    if (!(await invitations.revoke(row.hash)))
      throw new XrpcError(400, 'InvitationUsed', 'that invitation has already been used');
    return c.json(invitations.describe({ ...row, revoked: 1 }));
  });

  app.post(`/xrpc/${METHODS.removeMember}`, async (c) => {
    const row = await chosen(c, 'Joined');
    const { hash, inviter, member } = row;
    if (!member) throw new XrpcError(400, 'InvitationUnused', 'nobody has joined with that invitation');
    await turns.take(hash, async () => {
      await invitations.remove(member);
      await setVouch(inviter, member, false);
    });
    return c.json(invitations.describe({ ...row, revoked: 1 }));
  });

  app.get(`/xrpc/${METHODS.getAuthority}`, (c) => c.json({ authority: rules.authority ?? '' }));

  app.post(`/xrpc/${METHODS.redeem}`, async (c) => {
    const { secret, password } = await readBody(c, Redemption);
    const { hash, inviter, market } = guesses.limit(c, 'code', () => {
      const row = invitations.get(hashOf(secret));
      if (!row) throw unknownCode();
      return row;
    });
    return turns.take(hash, async () => {
      const did = await admit(hash, password);
      // Once only, or asking again would bring back a vouch that was taken away.
      if (!invitations.get(hash)?.introduced) {
        await Promise.all([setVouch(inviter, did, true), setVouch(did, inviter, true)]);
        await invitations.markIntroduced(hash);
      }
      return c.json({ did, inviter, market });
    });
  });
}

export function removed(): XrpcError {
  return new XrpcError(403, 'MemberRemoved', 'this account has been removed from the market');
}
