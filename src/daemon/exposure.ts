import type { Instance, ServiceContext } from '../components/service.ts';
import { Cache } from '../control/cache.ts';
import type { Runtime } from '../control/runtime.ts';
import { messageOf, TenderError } from '../host/errors.ts';
import { shortHash } from '../host/hash.ts';
import type { Exposure } from '../kinds/ingress.ts';
import { keyText, type Resource } from '../kinds/kind.ts';
import { Bidder, GuestControlPlane, Requester } from '../kinds/parties.ts';
import type { Party } from '../market/party.ts';
import { tunnelIdentity } from '../market/tunnel-identity.ts';
import { bindKey } from '../market/write.ts';
import { type Standing, stayRegistered } from '../net/ingress/registrant.ts';

const EXPOSABLE = { Bidder, Requester, GuestControlPlane };

/** It runs whether or not the ingress answers, and says in its status which. */
export async function startExposure(
  runtime: Runtime,
  { object: { metadata, spec }, log, siteOf, changed }: ServiceContext<Exposure>,
  party: Party,
  ingressUrl: string,
): Promise<Instance> {
  const { kind, name } = spec.componentRef;
  const key = { namespace: metadata.namespace, name };
  const component = new Cache<Resource>(runtime, EXPOSABLE[kind], key);
  await component.start();
  component.listen((_, now, before) => (now && before ? undefined : changed()));
  const missing = {
    reason: 'NoComponent',
    message: `there is no ${kind} named "${name}" to serve at its address`,
    next: 'Create it, or mend spec.componentRef.',
  };
  const status: NonNullable<Instance['status']> = {
    did: party.did,
    phase: 'Pending',
    reason: 'Connecting',
    message: `connecting to the ingress at ${ingressUrl}`,
  };
  const stopping = new AbortController();
  let bound = false;
  const ended = stayRegistered(
    {
      url: ingressUrl,
      // The key is this home's own, so two homes can share an account and the names of their components.
      slot: shortHash(`${party.key.did} ${kind} ${keyText(key)}`, 16),
      site: siteOf(kind, name),
      identity: tunnelIdentity(party),
      http: party.http,
      clock: party.clock,
      // The component does this too, but not before it has its address.
      async prepare() {
        if (!bound) await bindKey(party, kind === 'Requester' ? 'market_requester' : 'bidder_attestation');
        bound = true;
      },
      onChange(standing) {
        const now = describe(standing, ingressUrl);
        if (now.message !== status.message)
          log.info({ reason: now.reason, message: now.message }, 'exposure changed');
        Object.assign(status, now);
        changed();
      },
    },
    stopping.signal,
  );
  return {
    status,
    trouble: () => (status.phase === 'Ready' && !component.get(key) ? missing : undefined),
    stop() {
      component.stop();
      stopping.abort();
      return ended;
    },
  };
}

function describe(standing: Standing, ingressUrl: string): NonNullable<Instance['status']> {
  if ('address' in standing)
    return { phase: 'Ready', reason: 'Ready', message: undefined, next: undefined, ...standing };
  const { error } = standing;
  const { reason = 'Unreachable', next } = error instanceof TenderError ? error : {};
  return {
    phase: 'Pending',
    reason,
    message: `peers cannot reach it, as it is not registered with the ingress at ${ingressUrl}: ${messageOf(error)}`,
    next: next ?? "It keeps trying. Check this host's network, and that the ingress is up.",
  };
}
