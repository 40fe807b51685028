import { verifyServiceToken } from '../../atproto/service-auth.ts';
import { XrpcError } from '../../atproto/xrpc.ts';
import { Lru } from '../../host/lru.ts';
import { Gate } from '../../market/gate.ts';
import type { Gateway, Member } from '../context.ts';

export type Authenticate = (authorization: string | undefined, lxm: string) => Promise<Member>;

/** Finds the member behind a service token. Strangers are rationed before the operator's policy is asked about them. */
export function callers(gateway: Gateway): Authenticate {
  const { did, network, members } = gateway;
  const { clock } = gateway.runtime;
  const seen = new Lru<true>(4096);
  const gate = new Gate({ did, directory: network.directory, repos: network.repos, clock });
  gate.isPartner = (caller) => seen.get(caller) ?? false;
  return async (authorization, lxm) => {
    const caller = await verifyServiceToken({ directory: gate, clock }, authorization, {
      audiences: [did, `${did}#gateway`],
      lxm,
    });
    await gate.admit('calls', caller);
    if (gateway.object.spec.revoked.includes(caller))
      throw new XrpcError(403, 'IdentityRevoked', `the operator of ${gateway.url} has revoked ${caller}`);
    const member = await members.of(caller);
    seen.set(caller, true);
    return member;
  };
}
