import { parseJson } from '../atproto/json.ts';
import { generateSecret } from '../atproto/keys.ts';
import { fetchAuthority, hasDomain, isSpent, redeem } from '../atproto/redeem.ts';
import { parseReply } from '../atproto/xrpc.ts';
import { TenderError } from '../host/errors.ts';
import type * as z from '../host/zod.ts';
import { type Code, hashOf } from '../kinds/invitation-code.ts';
import { type Membership, membership } from '../kinds/membership.ts';
import type { Secrets } from '../vault/vault.ts';
import { newToken } from './accounts.ts';

/** What an inviter passes on of its membership. Parsing drops the rest. */
export const addresses = membership
  .pick({ plcUrl: true, relayUrls: true, ingressUrl: true, jetstreamUrl: true, allowedHosts: true })
  .strip();

export const INVITED = 'accounts/invited-';

export function accountPathFor({ secret }: Code): string {
  return `${INVITED}${hashOf(secret).slice(0, 16)}`;
}

/** Trades a code for a membership. The password is stored first, so that an attempt cut short can be finished. */
export async function obtainMembership(
  secrets: Secrets,
  code: Code,
): Promise<{ membership: Membership; inviter: string }> {
  const path = accountPathFor(code);
  const authority = await fetchAuthority(code);
  const password = await secrets.ensure({ path, key: 'password' }, newToken);
  const { did, inviter, market } = await redeem(code, authority, password).catch(async (error: unknown) => {
    if (!isSpent(error)) throw error;
    if (!(await secrets.get({ path, key: 'did' }))) await secrets.remove(path);
    throw new TenderError(error.reason, error.message, { next: 'Ask whoever invited you for a new code.' });
  });
  await secrets.ensure({ path, key: 'signing-key' }, () => generateSecret('prime256v1'));
  await secrets.put({ path, key: 'did' }, did);
  const servers = { ...parseReply(addresses, parseJson(market)), pdsUrl: code.url };
  const joined = { ...servers, allowedHosts: hostsOf(servers), caBundle: authority || undefined };
  return { membership: parseReply(membership, { ...joined, accountPath: path, did }), inviter };
}

/**
 * The hosts that a member may dial at any port, since an ingress gives each party a port or a subdomain.
 * Throws if a market at an IP address names another host, which could be anything on a friend's LAN.
 */
export function hostsOf(servers: z.output<typeof addresses> & { pdsUrl: string }): string[] {
  const { pdsUrl, plcUrl, relayUrls, ingressUrl, jetstreamUrl, allowedHosts } = servers;
  const urls = [pdsUrl, plcUrl, ...relayUrls, ingressUrl, jetstreamUrl].filter((url) => url !== undefined);
  const domains = allowedHosts.filter((host) => host.startsWith('*.'));
  const hosts = [...new Set([...urls.map((url) => new URL(url).hostname), ...domains])];
  if (hosts.length === 1 || hasDomain(pdsUrl)) return hosts;
  throw new TenderError(
    'SeveralHosts',
    `an invitation is to the market at ${hosts[0]}, which also names ${hosts[1]}`,
    {
      next: "Whoever invites has to put all of the market's servers at one address, or give its PDS a domain name.",
    },
  );
}
