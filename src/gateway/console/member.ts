import type { Identity } from '../../kinds/console.ts';
import { SshServer } from '../../kinds/ssh-server.ts';
import { bareHost } from '../../net/guard.ts';
import { MemberKubeconfigs } from '../clusters/kubeconfigs.ts';
import type { Gateway, Member } from '../context.ts';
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
        ssh: await sshAddressOf(gateway, member),
      }),
      kubeconfigs: (cluster) => new MemberKubeconfigs(gateway, member, cluster),
    };
  }

  return consoleSite(gateway, { mode: 'gateway', gateway: { url, did }, origin: url, callerOf, signal });
}

async function sshAddressOf({ runtime, object }: Gateway, { handle, did }: Member): Promise<Identity['ssh']> {
  const { namespace, name } = object.metadata;
  const { items } = await runtime.store.list(SshServer, { namespace });
  const server = items.find(({ spec, status }) => spec.gatewayRef.name === name && status.ready);
  if (!server?.status.endpoint) return undefined;
  const url = new URL(server.status.endpoint);
  return { user: handle ?? did, host: bareHost(url), port: Number(url.port || 22) };
}
