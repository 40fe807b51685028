import { MemberKubeconfigs } from '../clusters/kubeconfigs.ts';
import type { Gateway } from '../context.ts';
import type { SignedInAs } from '../sign-in/routes.ts';
import type { Caller } from './caller.ts';
import { type ConsoleSite, consoleSite } from './site.ts';

/** The console as a gateway serves it. It answers every path, so it is mounted last. */
export function gatewayConsole(gateway: Gateway, signedIn: SignedInAs): ConsoleSite {
  const { url, did, signal } = gateway;

  async function callerOf(headers: Headers): Promise<Caller | undefined> {
    const session = await signedIn(headers.get('cookie') ?? undefined);
    if (!session) return undefined;
    const { member, ended } = session;
    return {
      isOwner: false,
      workspace: member.workspace,
      store: member.store,
      ended,
      identity: async () => ({
        did: member.did,
        handle: member.handle,
        seller: false,
        quotas: await member.store.usage(),
      }),
      kubeconfigs: (cluster) => new MemberKubeconfigs(gateway, member, cluster),
    };
  }

  return consoleSite(gateway, { mode: 'gateway', gateway: { url, did }, origin: url, callerOf, signal });
}
