import { join } from 'node:path';
import * as z from 'zod';
import { Directory } from '../atproto/directory.ts';
import { Repos } from '../atproto/repos.ts';
import { parseReply, query, XrpcError } from '../atproto/xrpc.ts';
import type { Instance, Service, ServiceContext } from '../components/service.ts';
import type { Clock } from '../host/clock.ts';
import { messageOf, TenderError } from '../host/errors.ts';
import { shortHash } from '../host/hash.ts';
import { DispatcherTLS, type Exposure, IngressProxy } from '../kinds/ingress.ts';
import { keyText } from '../kinds/kind.ts';
import { Pds, Plc } from '../kinds/network.ts';
import { KeyBindings } from '../market/key-bindings.ts';
import type { Party } from '../market/party.ts';
import { tunnelIdentity, tunnelVerifier } from '../market/tunnel-identity.ts';
import { bindKey } from '../market/write.ts';
import { guardedHttp, type Http } from '../net/http.ts';
import { startIngress } from '../net/ingress/ingress.ts';
import { type Standing, stayRegistered } from '../net/ingress/registrant.ts';

export function ingressProxyService(clock: Clock): Service<IngressProxy> {
  return {
    kind: IngressProxy,
    async start({ object: { spec }, url, dir, log, resolve, listen }) {
      const { admit, ports, domain, maxRegistrations } = spec;
      const plcUrl = await resolve(Plc, spec.plcRef);
      const pdsUrls = await Promise.all(admit.pdsRefs.map((ref) => resolve(Pds, ref)));
      const named = [plcUrl, ...pdsUrls].map((server) => new URL(server).host);
      const http = guardedHttp([...spec.allowedHosts, ...named], { ca: spec.caBundle });
      const directory = new Directory({ http, clock, plcUrl });
      const bindings = new KeyBindings({ directory, repos: new Repos({ http, directory }), clock });
      const ingress = await startIngress({
        url,
        file: join(dir, 'registrations.json'),
        clock,
        log,
        ports,
        domain,
        maxRegistrations,
        listen,
        verify: tunnelVerifier(bindings),
        admits: async (did) => admit.anyone || admit.dids.includes(did) || isHosted(http, pdsUrls, did),
      });
      return {
        site: ingress,
        stop() {
          http.close();
          return ingress.close();
        },
      };
    },
  };
}

const RepoStatus = z.object({ active: z.boolean() });

/** The PDS is asked, since a DID's document can name any PDS that it likes. */
async function isHosted(http: Http, pdsUrls: string[], did: string): Promise<boolean> {
  let doubt: unknown;
  for (const pds of pdsUrls) {
    try {
      const reply = await query(http, pds, 'com.atproto.sync.getRepoStatus', { did });
      if (parseReply(RepoStatus, reply).active) return true;
    } catch (error) {
      if (!(error instanceof XrpcError && error.status === 400)) doubt = error;
    }
  }
  if (doubt)
    throw new TenderError('Unavailable', `the ingress cannot check the account: ${messageOf(doubt)}`);
  return false;
}

export const dispatcherTlsService: Service<DispatcherTLS> = {
  kind: DispatcherTLS,
  async start({ object: { spec }, resolve, siteOf }) {
    await resolve(IngressProxy, spec.upstreamRef);
    return { site: siteOf(IngressProxy.kind, spec.upstreamRef.name), stop() {} };
  },
};

/** It runs whether or not the ingress answers, and says in its status which. */
export function startExposure(
  { object: { metadata, spec }, log, siteOf, changed }: ServiceContext<Exposure>,
  party: Party,
  ingressUrl: string,
): Instance {
  const { kind, name } = spec.componentRef;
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
      slot: shortHash(`${party.key.did} ${kind} ${keyText({ ...metadata, name })}`, 16),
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
    stop() {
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
