import { TenderError } from '../host/errors.ts';
import { DEFAULT_WORKSPACE as namespace } from '../kinds/names.ts';
import { Requester } from '../kinds/parties.ts';
import { endorse, nameOperator } from '../market/associate.ts';
import { readerOf } from '../market/association-reader.ts';
import { walk } from '../market/association.ts';
import type { BoundPlace } from './market-file.ts';
import type { MarketParts } from './own-components.ts';
import { type Certificate, isLoopback, serveAt } from './place.ts';

/** The name of each component of the `gateway` profile. */
export const GATEWAY = 'gateway';

const key = { namespace, name: GATEWAY };

/** Passwords and cookies cross a gateway's port, so only loopback may have it in the clear. */
export function checkGatewayPlace({ address, tls, urls }: BoundPlace, hasAuthority: boolean): void {
  const { protocol, hostname } = new URL(
    urls?.gateway ?? `${tls || hasAuthority ? 'https' : 'http'}://localhost`,
  );
  const host = urls?.gateway ? hostname : address;
  if (protocol === 'https:' || !host || isLoopback(host)) return;
  throw new TenderError('Invalid', `a gateway at ${host} needs HTTPS`, {
    next: 'Set "tls" in config.yaml, or an https URL for "gateway" under "urls" if a proxy of yours has the certificate.',
  });
}

/** Opens a gateway in the market of the home's own Requester, and as its account. */
export async function openGateway(
  parts: MarketParts,
  requester: string,
  place?: BoundPlace,
  certificate?: Certificate,
): Promise<void> {
  const { runtime, components, own } = parts;
  const { spec } = (await runtime.store.get(Requester, { namespace, name: requester })) ?? {};
  if (!spec) return;
  const { plcRef, pdsRef, relayRefs, allowedHosts, caBundle, accountRef, streams, iroh } = spec;
  const market = { plcRef, pdsRef, relayRefs, allowedHosts, caBundle, accountRef, iroh };
  const isReachable = !place || place.address || place.urls?.gateway || isLoopback(hostOf(pdsRef));
  await own.wire(components.gateway, key, {
    ...market,
    // Each member's Requester would follow the streams by itself, so calls are used wherever they can be.
    ...(isReachable ? { delivery: 'xrpc', streams: undefined } : { delivery: 'streams', streams }),
    ...serveAt(place ?? {}, 'gateway', certificate),
  });
  // No proxy carries ssh, so it is bound where the host's address is.
  const { host, port, publicHost } = serveAt({ ...place, urls: {} }, 'ssh').serve;
  await own.wire(components.sshServer, key, {
    gatewayRef: { name: GATEWAY },
    serve: { host, port, publicHost },
  });
  if (!place) await adoptLocalBidders(parts);
}

/** Local bidders have accounts of their own. As the operator's agents, they trust whom it does, and are trusted with it. */
async function adoptLocalBidders({ components, runtime }: MarketParts): Promise<void> {
  const me = components.requester.running(namespace)[0]?.instance.party;
  if (!me) return;
  for (const { object, instance } of components.bidder.running(namespace)) {
    if (object.spec.operator !== me.did || instance.party.did === me.did) continue;
    const reader = readerOf(me, new AbortController().signal);
    const { ancestors } = await walk(reader, instance.party.did, { now: runtime.clock.now(), maxDepth: 1 });
    if (ancestors.length > 0) continue;
    await nameOperator(instance.party, me.did, { isNamed: true });
    await endorse(me, instance.party.did);
  }
}

function hostOf(ref: Requester['spec']['pdsRef']): string {
  return 'url' in ref ? new URL(ref.url).hostname : 'localhost';
}
