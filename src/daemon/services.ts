import { Directory } from '../atproto/directory.ts';
import { createPds } from '../atproto/pds/pds.ts';
import { createPlc } from '../atproto/plc/plc.ts';
import { createRelay } from '../atproto/relay/relay.ts';
import type { Server } from '../atproto/server.ts';
import { type BidderInstance, startBidder } from '../bidder/bidder.ts';
import { LIMITS } from '../bidder/capacity.ts';
import { startGuestControlPlane } from '../bidder/guest-control-plane.ts';
import type { Instance, Service, ServiceContext } from '../components/service.ts';
import type { Gateway } from '../gateway/context.ts';
import { TenderError } from '../host/errors.ts';
import { freeDisk } from '../host/files.ts';
import { GatewayAPI } from '../kinds/gateway.ts';
import { Exposure, IngressProxy } from '../kinds/ingress.ts';
import { GROUP } from '../kinds/names.ts';
import { Pds, Plc, Relay } from '../kinds/network.ts';
import { Bidder, GuestControlPlane, Requester } from '../kinds/parties.ts';
import { SshServer } from '../kinds/ssh-server.ts';
import type { Backend } from '../machines/backend.ts';
import { guardedHttp, type Http } from '../net/http.ts';
import { type RequesterInstance, startRequester } from '../requester/requester.ts';
import type { Vault } from '../vault/vault.ts';
import { accountHolder } from './account-links.ts';
import { type Network, openNetwork, openParty } from './accounts.ts';
import { startExposure } from './exposure.ts';
import type { GatewayInstance, GatewayParts } from './gateway-service.ts';
import { dispatcherTlsService, ingressProxyService } from './ingress-services.ts';
import type { Logins } from './logins.ts';
import type { Replica } from './replicas/replica.ts';
import { pdsOptions, pdsSecretsPath, plcOptions } from './server-options.ts';
import { streamsOf, urlsOf } from './streams.ts';

/** What a gateway needs of the rest of the daemon. */
export type Lent = Pick<GatewayParts, 'premises' | 'siteIn'> & {
  gatewayAt(namespace: string, name: string): Gateway | undefined;
};

/** How each kind of component is run. */
export function defineServices(
  replica: Replica,
  vault: Vault,
  backends: Backend[],
  logins: Logins,
  lent: Lent,
) {
  const { clock } = replica.runtime;

  async function networkOf(
    { object: { spec }, resolve }: ServiceContext<GuestControlPlane | Exposure>,
    others: string[] = [],
  ) {
    const servers = {
      plcUrl: await resolve(Plc, spec.plcRef),
      pdsUrl: await resolve(Pds, spec.pdsRef),
      others,
    };
    return openNetwork(clock, servers, spec);
  }

  async function partyOf(network: Network, { metadata, spec }: Bidder | Requester | Exposure | GatewayAPI) {
    const { path } = spec.accountRef;
    return openParty(
      network,
      vault.workspace(await accountHolder(vault, metadata.namespace, path)),
      path,
      logins,
      'gatewayUrl' in spec ? spec.gatewayUrl : undefined,
    );
  }

  const optionsOf = <T extends GuestControlPlane>({ object, url, log }: ServiceContext<T>) => ({
    object,
    url,
    runtime: { ...replica.host, log },
    secrets: vault.workspace(object.metadata.namespace),
  });

  const plc: Service<Plc> = {
    kind: Plc,
    async start({ object, url, dir, log }) {
      const options = plcOptions(object, url, vault.workspace(object.metadata.namespace));
      return instanceOf(createPlc({ ...options, dir, clock, log }));
    },
  };

  const pds: Service<Pds> = {
    kind: Pds,
    async start({ object: { metadata, spec }, url, dir, log, resolve }) {
      const plcUrl = await resolve(Plc, spec.plcRef);
      const http = guardedHttp([new URL(plcUrl).host], { ca: spec.caBundle });
      const [stored, path] = [vault.workspace(metadata.namespace), pdsSecretsPath(metadata.name)];
      const secrets = {
        get: (key: string) => stored.get({ path, key }),
        put: (key: string, value: string) => stored.put({ path, key }, value),
      };
      return using(http, async () =>
        instanceOf(
          await createPds({ ...pdsOptions(spec, url, clock), dir, url, plcUrl, http, clock, log, secrets }),
        ),
      );
    },
  };

  const relay: Service<Relay> = {
    kind: Relay,
    async start({ object: { spec }, dir, log, resolve }) {
      const plcUrl = await resolve(Plc, spec.plcRef);
      const sources = await Promise.all(spec.pdsRefs.map((ref) => resolve(Pds, ref)));
      const http = guardedHttp(
        [plcUrl, ...sources].map((url) => new URL(url).host),
        { ca: spec.caBundle },
      );
      const directory = new Directory({ http, clock, plcUrl });
      const inProcess = sources.filter((_, index) => 'name' in (spec.pdsRefs[index] ?? {}));
      return using(http, async () =>
        instanceOf(createRelay({ dir, sources, inProcess, directory, http, clock, log })),
      );
    },
  };

  const exposure: Service<Exposure> = {
    kind: Exposure,
    async start(context) {
      const { spec } = context.object;
      const ingressUrl = await context.resolve(IngressProxy, spec.ingressRef);
      const network = await networkOf(context, [ingressUrl]);
      return using(network.http, async () => {
        const party = await partyOf(network, context.object);
        return startExposure(replica.runtime, context, party, ingressUrl);
      });
    },
  };

  /** The Bidders that run, by workspace and DID. A GuestControlPlane starts before them, and calls out as them. */
  const bidders = new Map<string, BidderInstance['party']>();

  const guestControlPlane: Service<GuestControlPlane> = {
    kind: GuestControlPlane,
    single: true,
    async start(context) {
      const { http, repos } = await networkOf(context);
      const bidderOf = (did: string) => bidders.get(`${context.object.metadata.namespace} ${did}`);
      return using(http, () =>
        startGuestControlPlane({ ...optionsOf(context), http, repos, backends, bidderOf }),
      );
    },
  };

  const bidder: Service<Bidder, BidderInstance> = {
    kind: Bidder,
    finalizer: `bidder.${GROUP}/drain`,
    adjustable: [...LIMITS],
    async start(context) {
      const { spec } = context.object;
      const options = optionsOf(context);
      const issuer = await context.resolve(GuestControlPlane, spec.guestControlPlaneRef);
      const streams = await streamsOf(context);
      const network = await networkOf(context, urlsOf(streams));
      return using(network.http, async () => {
        const party = await partyOf(network, context.object);
        const { dir, changed } = context;
        const instance = await startBidder({
          ...options,
          party,
          issuer,
          streams,
          backends,
          changed,
          freeDisk: () => freeDisk(dir),
        });
        const key = `${context.object.metadata.namespace} ${party.did}`;
        bidders.set(key, party);
        return { ...instance, stop: () => (bidders.delete(key), instance.stop()) };
      });
    },
  };

  const requester: Service<Requester, RequesterInstance> = {
    kind: Requester,
    finalizer: `requester.${GROUP}/drain`,
    single: true,
    // So that any replica's clients and clusters can reach their machines, whichever leads.
    everywhere: true,
    adjustable: ['quotas'],
    async start(context) {
      const { spec } = context.object;
      const options = optionsOf(context);
      const relayUrls = await Promise.all(spec.relayRefs.map((ref) => context.resolve(Relay, ref)));
      const streams = await streamsOf(context);
      const network = await networkOf(context, [...relayUrls, ...urlsOf(streams)]);
      return using(network.http, async () => {
        const party = await partyOf(network, context.object);
        const { log, changed } = context;
        const runtimes = {
          runtime: { ...replica.runtime, log },
          leading: { ...replica.leading.requester, log },
        };
        const url = spec.gatewayUrl ?? context.url;
        return startRequester({ ...options, ...runtimes, url, party, relayUrls, streams, changed });
      });
    },
  };

  const gateway: Service<GatewayAPI, GatewayInstance> = {
    kind: GatewayAPI,
    adjustable: ['policy', 'policyArgs', 'maxMembers', 'revoked', 'quotas', 'exposeDomain'],
    async start(context) {
      const { startGateway } = await import('./gateway-service.ts');
      const network = await networkOf(context);
      return using(network.http, async () =>
        startGateway(context, { ...lent, network, logins, operator: await partyOf(network, context.object) }),
      );
    },
  };

  const sshServer: Service<SshServer> = {
    kind: SshServer,
    scheme: 'ssh',
    single: true,
    async start({ object, log, resolve }) {
      const [{ namespace }, { gatewayRef }] = [object.metadata, object.spec];
      await resolve(GatewayAPI, gatewayRef);
      const { startSshServer } = await import('../gateway/ssh/server.ts');
      function gateway(): Gateway {
        const running = lent.gatewayAt(namespace, gatewayRef.name);
        if (running) return running;
        throw new TenderError('Unavailable', 'the gateway is not running', { next: 'Try again later.' });
      }
      const runtime = { ...replica.runtime, log };
      return startSshServer({ object, runtime, secrets: vault.workspace(namespace), gateway });
    },
  };

  const ingress = { ingressProxy: ingressProxyService(clock), dispatcherTls: dispatcherTlsService };
  return { plc, pds, relay, ...ingress, exposure, guestControlPlane, bidder, requester, gateway, sshServer };
}

function instanceOf(server: Server): Instance {
  return { site: server, stop: () => server.close() };
}

/** Ties a client's life to an instance's. It closes as the stop begins, so that the stop waits for no peer. */
async function using<I extends Instance>(http: Http, start: () => Promise<I>): Promise<I> {
  try {
    const instance = await start();
    const stop = () => {
      const stopped = instance.stop();
      http.close();
      return stopped;
    };
    return { ...instance, stop };
  } catch (error) {
    http.close();
    throw error;
  }
}
