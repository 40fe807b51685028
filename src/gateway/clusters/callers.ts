import { verifyServiceToken } from '../../atproto/service-auth.ts';
import { Lru } from '../../host/lru.ts';
import { Gate } from '../../market/gate.ts';
import type { Gateway, Member } from '../context.ts';

export type Authenticate = (authorization: string | undefined, lxm: string) => Promise<Member>;

/** Finds the member behind a service token. Strangers are rationed before the operator's policy is asked about them. */
export function callers({ did, network, runtime: { clock }, members }: Gateway): Authenticate {
  const seen = new Lru<true>(4096);
  const gate = new Gate({ did, directory: network.directory, repos: network.repos, clock });
  gate.isPartner = (caller) => seen.get(caller) ?? false;
  return async (authorization, lxm) => {
    const caller = await verifyServiceToken({ directory: gate, clock }, authorization, {
      audiences: [did, `${did}#gateway`],
      lxm,
    });
    await gate.admit('calls', caller);
    const member = await members.of(caller);
    seen.set(caller, true);
    return member;
  };
}
