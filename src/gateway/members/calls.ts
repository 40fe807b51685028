import { type Context, Hono } from 'hono';
import { readBearerJwt } from '../../atproto/jwt.ts';
import { XrpcError } from '../../atproto/xrpc.ts';
import * as z from '../../host/zod.ts';
import { NSID } from '../../market/nsid.ts';
import { SECRETS_PATH } from '../../market/workload-identity.ts';
import { refuseUpgrade, type Site } from '../../net/listen.ts';
import { keyOf } from './record.ts';

// Bidders and guests reach each member's Requester through the gateway's port. The Requester checks who they are.

const PREFIXED = /^\/members\/([^/]+)(\/.*)$/;
const Addressed = z.object({ aud: z.string().max(2200) });

/** `siteIn` gives the Requester of a member of this gateway, whatever their standing, since a release must still settle. */
export function memberCalls(siteIn: (workspace: string) => Site | undefined) {
  const pass = (c: Context, workspace = '') =>
    siteIn(workspace)?.fetch(c.req.raw, c.env as object) ??
    new XrpcError(404, 'NotFound', 'no Requester of that member runs here').response();

  const app = new Hono()
    .on(['GET', 'POST'], `${SECRETS_PATH}:name`, (c) => pass(c, c.req.param('name')?.split('.')[0]))
    // The protocol calls an origin, so only the token says whom a call is for.
    .on('POST', [`/xrpc/${NSID.submitBid}`, `/xrpc/${NSID.submitEvent}`], (c) => {
      const claims = Addressed.safeParse(readBearerJwt(c.req.header('authorization'))?.claims).data;
      const [did = ''] = claims?.aud.split('#') ?? [];
      return pass(c, keyOf(did).namespace);
    });

  const upgrade: Required<Site>['upgrade'] = (request, socket, head) => {
    const [, workspace = '', path] = PREFIXED.exec(request.url ?? '') ?? [];
    const site = siteIn(workspace);
    if (!site?.upgrade) return refuseUpgrade(socket, 404);
    request.url = path;
    site.upgrade(request, socket, head);
  };
  return { app, upgrade };
}
