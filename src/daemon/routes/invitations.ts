import { randomBytes } from 'node:crypto';
import { Hono } from 'hono';
import { readBody } from '../../apiserver/body.ts';
import { parseReply, xrpcUrl } from '../../atproto/xrpc.ts';
import { hasReason, TenderError } from '../../host/errors.ts';
import * as z from '../../host/zod.ts';
import { did, time } from '../../kinds/fields.ts';
import { type Code, hashOf, pinOf, readCode, SECRET_BYTES, writeCode } from '../../kinds/invitation-code.ts';
import {
  INVITATION_METHODS as METHODS,
  INVITATION_STATES,
  type Invitation,
  type Joined,
} from '../../kinds/invitation.ts';
import type { Membership } from '../../kinds/membership.ts';
import { DEFAULT_WORKSPACE } from '../../kinds/names.ts';
import { upRequest } from '../../kinds/settings.ts';
import type { Vault } from '../../vault/vault.ts';
import type { Components } from '../components.ts';
import { accountPathFor, addresses, hostsOf, INVITED, obtainMembership } from '../joining.ts';
import type { Markets } from '../markets.ts';
import { checkFlags } from '../moves.ts';
import { requesterIn } from '../unserved.ts';

const Described: z.ZodType<Invitation> = z.object({
  id: z.string().max(64),
  label: z.string().max(128).optional(),
  state: z.enum(INVITATION_STATES),
  inviter: did,
  member: did.optional(),
  createdAt: time,
  expiresAt: time,
});
const Listed = z.object({ items: z.array(Described) });

const Wanted = z.strictObject({ label: z.string().optional(), seconds: z.int() });
const Choice = z.strictObject({ which: z.string() });
const Join = z.strictObject({ code: z.string(), settings: upRequest });

const ADVICE: Record<string, string> = {
  NotFound: 'See: tender invite list',
  Ambiguous: 'Give its id. See: tender invite list',
  InvitationUsed: 'To remove whoever used it: tender invite remove WHO',
  InvitationUnused: 'To take the code back: tender invite revoke WHICH',
  MemberRemoved: 'To leave it: tender up --profile local',
  TooManyInvitations: 'Revoke a code that is still open. See: tender invite list',
};

/** What `tender invite` and `tender join` call. The invitations themselves are kept by the market's PDS. */
export function invitationRoutes(components: Components, market: Markets, vault: Vault): Hono {
  function privateMarket(): Membership {
    const { membership, profiles } = market.current();
    if (membership && (profiles.includes('network') || membership.accountPath.startsWith(INVITED)))
      return membership;
    if (membership) throw notPrivate(membership);
    throw new TenderError('LocalMarket', 'this home is in its local market, which has no invitations', {
      next: 'To open a market to friends: tender invite',
    });
  }

  async function ask<T>(reply: z.ZodType<T>, nsid: string, input?: object): Promise<T> {
    const { pdsUrl } = privateMarket();
    const { http, account } = (await requesterIn(DEFAULT_WORKSPACE, components, market)).party;
    const request = input
      ? { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(input) }
      : {};
    try {
      return parseReply(
        reply,
        await account.session.call({ http, pdsUrl }, xrpcUrl(pdsUrl, nsid), request, 'ordinary'),
      );
    } catch (error) {
      if (!hasReason(error, ...Object.keys(ADVICE))) throw error;
      throw new TenderError(error.reason, error.message, { next: ADVICE[error.reason] });
    }
  }

  /** Throws before the code is spent, if this home could not make use of it. */
  async function expectUseFor(code: Code): Promise<void> {
    const { membership } = market.current();
    if (membership?.accountPath === accountPathFor(code)) return;
    if (membership?.pdsUrl === code.url) {
      throw new TenderError('AlreadyMember', `this home is already in that market, as ${membership.did}`, {
        next: 'The code is unspent: a friend can use it. For a new account, first run: tender up --profile local',
      });
    }
    await market.expectFree();
  }

  return new Hono()
    .get('/invitations', async (c) => c.json(await ask(Listed, METHODS.list)))
    .post('/invitations', async (c) => {
      const membership = privateMarket();
      // Better said to the inviter than to a friend whose code is spent.
      hostsOf(membership);
      const secret = randomBytes(SECRET_BYTES).toString('hex');
      const invitation = await ask(Described, METHODS.create, {
        ...(await readBody(c, Wanted)),
        hash: hashOf(secret),
        market: JSON.stringify(addresses.parse(membership)),
      });
      const code = writeCode({ url: membership.pdsUrl, pin: pinOf(membership.caBundle ?? ''), secret });
      return c.json({ ...invitation, code });
    })
    .post('/invitations/revoke', async (c) =>
      c.json(await ask(Described, METHODS.revoke, await readBody(c, Choice))),
    )
    .post('/invitations/remove', async (c) =>
      c.json(await ask(Described, METHODS.removeMember, await readBody(c, Choice))),
    )
    .post('/join', async (c) => {
      const { code: text, settings } = await readBody(c, Join);
      const code = readCode(text);
      checkFlags(settings.profile ?? market.current().profiles.filter((each) => each === 'bidder'), settings);
      await expectUseFor(code);
      const { membership, inviter } = await obtainMembership(vault.workspace(DEFAULT_WORKSPACE), code);
      await market.enter(membership, settings);
      return c.json({ did: membership.did, inviter } satisfies Joined);
    });
}

function notPrivate({ pdsUrl }: Membership): TenderError {
  return new TenderError(
    'NoInvitations',
    `your account at ${pdsUrl} did not come from an invitation, and cannot give one`,
    {
      next: 'There a friend signs in with "tender login", and each of you runs "tender vouch" for the other.',
    },
  );
}
