import type { Context, Hono } from 'hono';
import type { StrongRef } from '../atproto/records.ts';
import { verifyServiceToken } from '../atproto/service-auth.ts';
import { readBody } from '../atproto/xrpc-server.ts';
import { invalidRequest, XrpcError } from '../atproto/xrpc.ts';
import { hasReason } from '../host/errors.ts';
import * as z from '../host/zod.ts';
import { NSID } from './nsid.ts';
import type { Party } from './party.ts';
import {
  type Output,
  type Procedure,
  procedures,
  type Renewals,
  renewLeasesSchema,
  SERVICE_IDS,
} from './procedures.ts';
import { authorOf, collectionOf } from './refs.ts';
import { shapeFault, withoutSignatures } from './shapes.ts';

/** `caller` is proven, and is the author of `ref`. The record itself is still to be read and checked. */
export type Handler<P extends Procedure> = (
  ref: StrongRef,
  caller: string,
) => Promise<Omit<Output<P>, 'ok'> | void>;

const Body = z.looseObject({ record: z.looseObject({}).transform(withoutSignatures).optional() });

/**
 * Mounts a market procedure on an `xrpcApp` that is reached at `url`. A handler refuses by throwing an XrpcError.
 *
 *     serveProcedure(app, { party, url }, NSID.submitBid, async (bid) => queue.add(bid));
 */
export function serveProcedure<P extends Procedure>(
  app: Hono,
  { party, url }: { party: Party; url: string },
  nsid: P,
  handler: Handler<P>,
): void {
  const { schema, announces } = procedures[nsid];
  serveCall(app, { party, url }, nsid, async (c, caller) => {
    const body = await readBody(c, Body);
    const fault = shapeFault(schema.input.schema, body);
    if (fault) throw invalidRequest(fault);
    const ref = { uri: String(body[announces.uri]), cid: String(body[announces.cid]) };
    if (collectionOf(ref) !== announces.collection)
      throw invalidRequest(`${ref.uri} is not a ${announces.collection}`);
    if (authorOf(ref) !== caller)
      throw new XrpcError(403, 'Forbidden', 'only its author may submit a record');
    const reply = { ok: true, ...(await handler(ref, caller)) };
    return nsid === NSID.submitAccept
      ? c.json({ ...reply, acceptUri: ref.uri, acceptCid: ref.cid }, 202)
      : c.json(reply);
  });
}

/** `handler` resolves to the receipts whose renewal it has stored. */
export function serveRenewals(
  app: Hono,
  site: { party: Party; url: string },
  handler: (renewals: Renewals, caller: string) => Promise<string[]>,
): void {
  serveCall(app, site, NSID.renewLeases, async (c, caller) => {
    const body = await readBody(c, z.looseObject({}));
    const fault = shapeFault(renewLeasesSchema.input.schema, body);
    if (fault) throw invalidRequest(fault);
    return c.json({ renewed: await handler(body as Renewals, caller) });
  });
}

function serveCall(
  app: Hono,
  { party, url }: { party: Party; url: string },
  nsid: string,
  answer: (c: Context, caller: string) => Promise<Response>,
): void {
  const expected = { audiences: audiencesOf(party.did, new URL(url)), lxm: nsid };
  app.use(`/xrpc/${nsid}`, async (c, next) => {
    await next();
    // From the clock that judged the call, for the caller to compare with its own.
    c.res.headers.set('date', new Date(party.clock.now()).toUTCString());
  });
  app.post(`/xrpc/${nsid}`, async (c) => {
    const caller = await verifyServiceToken(
      { directory: party.gate, clock: party.clock },
      c.req.header('authorization'),
      expected,
    );
    return answer(c, caller);
  });
}

/** For a handler's failure when no caller waits to be told: passes on only what is worth trying again. */
export function unlessRefused(error: unknown): void {
  const isRefusal = error instanceof XrpcError && error.status < 500;
  if (!isRefusal && !hasReason(error, 'InvalidRecord', 'UnknownIdentity', 'Blocked', 'Suspended'))
    throw error;
}

/** Peers address a party by its DID or by its host, with or without port and service id. */
function audiencesOf(did: string, { host, hostname }: URL): string[] {
  const names = [did, ...[hostname, host, encodeURIComponent(host)].map((name) => `did:web:${name}`)];
  return names.flatMap((name) => [name, ...Object.values(SERVICE_IDS).map((id) => `${name}#${id}`)]);
}
