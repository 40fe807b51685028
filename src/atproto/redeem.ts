import https from 'node:https';
import { isIP } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import { codeOf, hasReason, TenderError } from '../host/errors.ts';
import * as z from '../host/zod.ts';
import { type Code, pinOf } from '../kinds/invitation-code.ts';
import { INVITATION_METHODS as METHODS } from '../kinds/invitation.ts';
import { bareHost, unreachable } from '../net/guard.ts';
import { alsoTrusting, exchange, type HttpReply, type HttpRequest } from '../net/http.ts';
import { parseJson } from './json.ts';
import { Did } from './syntax.ts';
import { bodyOf, parseReply, xrpcUrl } from './xrpc.ts';

const MAX_REPLY_BYTES = 128 * 1024;

const Authority = z.object({ authority: z.string() });
const Redeemed = z.object({ did: Did, inviter: Did, market: z.string() });

/** The PEM that the code pins, which is empty if the market has a public certificate. Whoever answers is not believed yet, so this sends nothing secret. */
export async function fetchAuthority(code: Code): Promise<string> {
  const { body } = await send(code, METHODS.getAuthority, { rejectUnauthorized: false });
  const authority = Authority.safeParse(parseJson(body.toString())).data?.authority;
  if (authority !== undefined && pinOf(authority) === code.pin) return authority;
  throw wrongServer(code);
}

/** Spends the code on an account with this password. Asking again with the same password gives the same account. */
export async function redeem(
  code: Code,
  authority: string,
  password: string,
): Promise<z.infer<typeof Redeemed>> {
  const body = JSON.stringify({ secret: code.secret, password });
  const request = { method: 'POST', headers: { 'content-type': 'application/json' }, body };
  const reply = await send(
    code,
    METHODS.redeem,
    { ...trustFor(code, authority), rejectUnauthorized: true },
    request,
  );
  return parseReply(Redeemed, parseJson(bodyOf(reply).toString()));
}

/** A market with a domain name may be behind a proxy with a public certificate. For any other, only its own authority counts. */
function trustFor(code: Code, authority: string): ConnectionOptions {
  if (!authority) return {};
  return hasDomain(code.url) ? { secureContext: alsoTrusting(authority) } : { ca: authority };
}

export function hasDomain(url: string): boolean {
  return !isIP(bareHost(new URL(url)));
}

async function send(
  code: Code,
  nsid: string,
  tls: https.RequestOptions,
  request: HttpRequest = {},
): Promise<HttpReply> {
  const { method, headers } = request;
  const outgoing = https.request(xrpcUrl(code.url, nsid), { ...tls, method, headers, agent: false });
  try {
    return await exchange(outgoing, { ...request, maxBytes: MAX_REPLY_BYTES });
  } catch (cause) {
    const problem = codeOf(cause) ?? '';
    if (/^CERT_(NOT_YET_VALID|HAS_EXPIRED)$/.test(problem)) {
      throw new TenderError('ClockSkew', "the market's certificate is not valid by this host's clock", {
        next: 'Check the date and time on both hosts, and run this again.',
      });
    }
    if (/CERT|UNABLE_TO_VERIFY|EPROTO|ERR_SSL/.test(problem)) throw wrongServer(code);
    throw new TenderError('Unreachable', unreachable(new URL(code.url).host, cause).message, {
      next: "Check that you are on the market's LAN or VPN, that Tender is up on its host, and that no firewall there is in the way. Then run this again.",
    });
  }
}

function wrongServer({ url }: Code): TenderError {
  return new TenderError(
    'WrongServer',
    `the server at ${new URL(url).host} is not the market that the code is for`,
    {
      next: 'It was not told the code. Check that you are on the right network, or ask for a new code.',
    },
  );
}

/** Whether the market has said for good that it will make no account for the code. */
export function isSpent(error: unknown): error is TenderError {
  return hasReason(
    error,
    'InvalidInviteCode',
    'InvitationUsed',
    'InvitationExpired',
    'InvitationRevoked',
    'MemberRemoved',
  );
}
