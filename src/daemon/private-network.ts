import { randomInt } from 'node:crypto';
import type { Supervisor } from '../components/supervisor.ts';
import { messageOf, TenderError } from '../host/errors.ts';
import type { Component } from '../kinds/component.ts';
import type { Membership } from '../kinds/membership.ts';
import { DEFAULT_WORKSPACE as namespace } from '../kinds/names.ts';
import { parsePorts } from '../kinds/quantity.ts';
import { INGRESS_PORTS, type MarketSettings, type ServiceName } from '../kinds/settings.ts';
import { guardedHttp } from '../net/http.ts';
import { ensureAccount, newToken, openNetwork } from './accounts.ts';
import { marketAuthority } from './market-certificates.ts';
import type { BoundPlace } from './market-file.ts';
import type { MarketParts } from './own-components.ts';
import { type Certificate, changedPlace, findAddress, serveAt } from './place.ts';
import { pdsSecretsPath } from './server-options.ts';

/** The name of each server of the `network` profile. */
export const NETWORK = 'network';

const key = { namespace, name: NETWORK };
const ref = { name: NETWORK };
const ACCOUNT_PATH = 'accounts/network-owner';
const HANDLE = 'owner.tender.test';

/** Where a network is after these settings. What is not given is found or picked, once. */
export function networkPlace(earlier: BoundPlace, settings: MarketSettings): BoundPlace {
  // Below the ports that the system lends to outgoing connections.
  const from = randomInt(200, 320) * 100;
  const place = changedPlace({ ingressPorts: `${from}-${from + INGRESS_PORTS - 1}`, ...earlier }, settings);
  const { plc, pds, relay, ingress } = place.urls ?? {};
  if (ingress && !place.ingressDomain) {
    throw new TenderError('Invalid', 'an ingress behind a proxy cannot give its members ports', {
      next: 'Set "ingressDomain" in config.yaml, or take "ingress" out of "urls".',
    });
  }
  if (!ingress && place.ingressDomain?.includes(':') === false && !place.ports?.ingress) {
    throw new TenderError('Invalid', `the names under ${place.ingressDomain} need the ingress's port`, {
      next: 'Set "ingress" under "ports" in config.yaml, or under "urls" if a proxy is in front of it.',
    });
  }
  return place.address || (plc && pds && relay && ingress)
    ? place
    : changedPlace(place, { address: findAddress() });
}

export function namesUnder(domain: string): string {
  return `*.${domain.replace(/:\d+$/, '')}`;
}

/** With no proxy in front, the names are at the ingress's own port. */
function domainAt({ ingressDomain: domain, urls, ports }: BoundPlace): string | undefined {
  return !domain || urls?.ingress || domain.includes(':') ? domain : `${domain}:${ports?.ingress}`;
}

/**
 * Runs the servers of a private market, and resolves to its owner's membership.
 * A `trial` is of a place that the home has not moved to yet, and may not.
 */
export async function hostNetwork(
  { runtime: { store, clock }, vault, components, own, ports }: MarketParts,
  place: BoundPlace,
  certificate?: Certificate,
  { trial = false } = {},
): Promise<Membership> {
  const secrets = vault.workspace(namespace);
  const caBundle = place.tls ? undefined : (await marketAuthority(secrets, clock.now())).cert;

  async function serve<T extends Component>(supervisor: Supervisor<T>, service: ServiceName, spec: object) {
    const { kind } = supervisor.service;
    const slot = `${kind.kind}-${NETWORK}`;
    const { port: asked, ...listening } = serveAt(place, service, certificate).serve;
    const port = asked || (ports.recall(slot) ?? 0);
    // To name the port that it has picked would restart it, so a port is set only where another was.
    const before = (await store.get(kind, key))?.spec.serve?.port;
    const wiring = { ...spec, caBundle, serve: asked || before ? { ...listening, port } : listening };
    await own.wire(supervisor, key, wiring, { defaults: { serve: { port } } });
    const url = await own.urlOf(supervisor, key);
    if (!(trial && asked)) ports.keep(slot, (await store.get(kind, key))?.status.port);
    return url;
  }

  const plcUrl = await serve(components.plc, 'plc', { registrars: [ref] });
  if (trial) await expectReachable(plcUrl, caBundle);
  const pdsUrl = await serve(components.pds, 'pds', { plcRef: ref });
  const relayUrl = await serve(components.relay, 'relay', { plcRef: ref, pdsRefs: [ref] });
  const domain = domainAt(place);
  const ingressUrl = await serve(components.ingressProxy, 'ingress', {
    plcRef: ref,
    admit: { pdsRefs: [ref] },
    ports: domain ? undefined : parsePorts(place.ingressPorts ?? ''),
    domain,
  });
  if (trial) await Promise.all([pdsUrl, relayUrl, ingressUrl].map((url) => expectReachable(url, caBundle)));

  const inviteCode = await secrets.ensure({ path: pdsSecretsPath(NETWORK), key: 'invite-code' }, newToken);
  const network = openNetwork(clock, { plcUrl, pdsUrl }, { caBundle });
  try {
    const { did } = await ensureAccount(network, secrets, ACCOUNT_PATH, HANDLE, inviteCode);
    const allowedHosts = [
      ...new Set([plcUrl, pdsUrl, relayUrl, ingressUrl].map((url) => new URL(url).hostname)),
    ];
    if (domain) allowedHosts.push(namesUnder(domain));
    const account = { accountPath: ACCOUNT_PATH, did, handle: HANDLE };
    return { plcUrl, pdsUrl, relayUrls: [relayUrl], ingressUrl, allowedHosts, caBundle, ...account };
  } finally {
    network.http.close();
  }
}

async function expectReachable(url: string, ca?: string): Promise<void> {
  const http = guardedHttp([new URL(url).host], { ca });
  try {
    await http.request(url);
  } catch (error) {
    throw new TenderError('Unreachable', `this host cannot reach its own market: ${messageOf(error)}`, {
      next: `Check --address, and any "urls" in config.yaml. If those are right, let this host reach ${url}: the next try uses the same ports.`,
    });
  } finally {
    http.close();
  }
}
