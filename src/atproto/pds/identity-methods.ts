import { isDeepStrictEqual } from 'node:util';
import type { Hono } from 'hono';
import { Allowance } from '../../host/allowance.ts';
import { type Clock, HOUR } from '../../host/clock.ts';
import * as z from '../../host/zod.ts';
import { refuseFor } from '../limits.ts';
import { Operation } from '../plc/operation.ts';
import { readBody } from '../xrpc-server.ts';
import { invalidRequest } from '../xrpc.ts';
import type { Accounts } from './accounts.ts';
import { removed } from './invitation-methods.ts';
import type { Invitations } from './invitations.ts';
import type { Registrar } from './registrar.ts';
import type { Sessions } from './sessions.ts';

/** The directory keeps every operation for ever. */
const CHANGES_PER_HOUR = 30;

const Change = z.looseObject({
  alsoKnownAs: z.array(z.string().max(256)).max(10).optional(),
  rotationKeys: z.unknown().optional(),
  verificationMethods: z.unknown().optional(),
  services: z.unknown().optional(),
});
const Submission = z.object({ operation: Operation });

interface Parts {
  accounts: Accounts;
  sessions: Sessions;
  invitations: Invitations;
  registrar: Registrar;
  clock: Clock;
}

/** Lets an account change its `alsoKnownAs`. With no email to confirm by, a session cannot change keys or services. */
export function serveIdentity(app: Hono, { accounts, sessions, invitations, registrar, clock }: Parts): void {
  const allowance = new Allowance(clock, CHANGES_PER_HOUR, HOUR);

  /** The next operation of `did`, if `change` is one that is allowed. */
  async function draft(did: string, change: z.infer<typeof Change>) {
    if (invitations.isRemoved(did)) throw removed();
    const next = await registrar.next(did);
    if (!next) throw invalidRequest('the DID has been deleted');
    for (const field of ['rotationKeys', 'verificationMethods', 'services'] as const) {
      if (change[field] !== undefined && !isDeepStrictEqual(change[field], next[field]))
        throw invalidRequest(`this server changes only alsoKnownAs, and not ${field}`);
    }
    const { alsoKnownAs = next.alsoKnownAs } = change;
    const handle = `at://${accounts.get(did).handle}`;
    if (alsoKnownAs[0] !== handle) throw invalidRequest(`alsoKnownAs must begin with ${handle}`);
    return { ...next, alsoKnownAs };
  }

  app.post('/xrpc/com.atproto.identity.requestPlcOperationSignature', (c) => {
    sessions.caller(c);
    return c.body(null);
  });

  app.post('/xrpc/com.atproto.identity.signPlcOperation', async (c) => {
    const did = sessions.caller(c);
    const unsigned = await draft(did, await readBody(c, Change));
    refuseFor(allowance.take(did), 'changes to an identity');
    return c.json({ operation: await registrar.sign(unsigned) });
  });

  app.post('/xrpc/com.atproto.identity.submitPlcOperation', async (c) => {
    const did = sessions.caller(c);
    const { operation } = await readBody(c, Submission);
    if (operation.type !== 'plc_operation') throw invalidRequest('this server deletes no DID');
    if (operation.prev !== (await draft(did, operation)).prev)
      throw invalidRequest('the identity has changed since this operation was signed');
    await registrar.submit(did, operation);
    await accounts.announceChange(did);
    return c.body(null);
  });
}
