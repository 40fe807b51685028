import { join } from 'node:path';
import { Directory } from '../atproto/directory.ts';
import { Repos } from '../atproto/repos.ts';
import { parseReply, query, XrpcError } from '../atproto/xrpc.ts';
import type { Service } from '../components/service.ts';
import type { Clock } from '../host/clock.ts';
import { messageOf, TenderError } from '../host/errors.ts';
import * as z from '../host/zod.ts';
import { DispatcherTLS, IngressProxy } from '../kinds/ingress.ts';
import { Pds, Plc } from '../kinds/network.ts';
import { KeyBindings } from '../market/key-bindings.ts';
import { tunnelVerifier } from '../market/tunnel-identity.ts';
import { guardedHttp, type Http } from '../net/http.ts';
import { startIngress } from '../net/ingress/ingress.ts';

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

const RepoStatus = z.object({ active: z.boolean(), removed: z.boolean().optional() });

/** The PDS is asked, since a DID's document can name any PDS that it likes. */
async function isHosted(http: Http, pdsUrls: string[], did: string): Promise<boolean> {
  let doubt: unknown;
  for (const pds of pdsUrls) {
    try {
      const reply = await query(http, pds, 'com.atproto.sync.getRepoStatus', { did });
      const { active, removed } = parseReply(RepoStatus, reply);
      if (active && !removed) return true;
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
