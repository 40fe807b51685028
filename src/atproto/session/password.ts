import { hasReason } from '../../host/errors.ts';
import * as z from '../../host/zod.ts';
import type { Http } from '../../net/http.ts';
import { Did } from '../syntax.ts';
import { isStaleToken, parseReply, procedure, XrpcError } from '../xrpc.ts';
import { type PasswordCredential, passwordCredential, refused } from './credential.ts';

const Opened = z.object({ did: Did, accessJwt: z.string(), refreshJwt: z.string() });
type Opened = z.infer<typeof Opened>;

export async function createSession(
  http: Http,
  pdsUrl: string,
  identifier: string,
  password: string,
): Promise<Opened> {
  const reply = await procedure(http, pdsUrl, 'com.atproto.server.createSession', { identifier, password });
  return parseReply(Opened, reply);
}

/** New tokens. It signs in only if it cannot refresh, since public servers ration sign-ins far more tightly. */
export async function renewByPassword(
  http: Http,
  pdsUrl: string,
  did: string,
  { password, tokens }: PasswordCredential,
): Promise<PasswordCredential> {
  const { accessJwt, refreshJwt } =
    (tokens && (await refresh(http, pdsUrl, tokens.refresh))) ??
    (await createSession(http, pdsUrl, did, password).catch((error: unknown) => {
      throw error instanceof XrpcError && error.status === 401 ? refused(error.message) : error;
    }));
  return { ...passwordCredential(password), tokens: { access: accessJwt, refresh: refreshJwt } };
}

export async function revokeByPassword(
  http: Http,
  pdsUrl: string,
  { tokens }: PasswordCredential,
): Promise<void> {
  if (!tokens) return;
  try {
    await procedure(http, pdsUrl, 'com.atproto.server.deleteSession', undefined, { token: tokens.refresh });
  } catch (error) {
    if (!isStaleToken(error)) throw error;
  }
}

async function refresh(http: Http, pdsUrl: string, token: string): Promise<Opened | undefined> {
  try {
    const nsid = 'com.atproto.server.refreshSession';
    return parseReply(Opened, await procedure(http, pdsUrl, nsid, undefined, { token }));
  } catch (error) {
    if (isStaleToken(error) || hasReason(error, 'AccountTakedown')) return undefined;
    throw error;
  }
}
