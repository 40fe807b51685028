import { randomInt } from 'node:crypto';
import type { Supervisor } from '../components/supervisor.ts';
import { hasReason, TenderError } from '../host/errors.ts';
import type { Component } from '../kinds/component.ts';
import type { Membership } from '../kinds/membership.ts';
import { DEFAULT_WORKSPACE as namespace } from '../kinds/names.ts';
import { parsePorts } from '../kinds/quantity.ts';
import { INGRESS_PORTS, type MarketSettings, type ServiceName } from '../kinds/settings.ts';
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
  return place.address || (plc && pds && relay && ingress)
    ? place
    : changedPlace(place, { address: findAddress() });
}

/** Runs the servers of a private market, and resolves to its owner's membership. */
export async function hostNetwork(
  { runtime: { store, clock }, vault, components, own, ports }: MarketParts,
  place: BoundPlace,
  certificate?: Certificate,
): Promise<Membership> {
  const secrets = vault.workspace(namespace);
  const caBundle = place.tls ? undefined : (await marketAuthority(secrets, clock.now())).cert;

  async function serve<T extends Component>(supervisor: Supervisor<T>, service: ServiceName, spec: object) {
    const { kind } = supervisor.service;
    const slot = `${kind.kind}-${NETWORK}`;
    const known = { ...place, ports: { [service]: place.ports?.[service] ?? ports.recall(slot) } };
    // A port that is recalled is no change, so it is set only in a new object.
    const { serve: listening, restartedAt } = serveAt(known, service, certificate);
    const { port, ...rest } = listening;
    const wiring = { ...spec, caBundle, restartedAt, serve: place.ports?.[service] ? listening : rest };
    await own.wire(supervisor, key, wiring, { defaults: { serve: { port } } });
    const url = await own.urlOf(supervisor, key);
    ports.keep(slot, (await store.get(kind, key))?.status.port);
    return url;
  }

  const plcUrl = await serve(components.plc, 'plc', { registrars: [ref] });
  const pdsUrl = await serve(components.pds, 'pds', { plcRef: ref });
  const relayUrl = await serve(components.relay, 'relay', { plcRef: ref, pdsRefs: [ref] });
  const { ingressPorts = '', ingressDomain: domain } = place;
  const ingressUrl = await serve(components.ingressProxy, 'ingress', {
    plcRef: ref,
    admit: { pdsRefs: [ref] },
    ports: domain ? undefined : parsePorts(ingressPorts),
    domain,
  });

  const inviteCode = await secrets.ensure({ path: pdsSecretsPath(NETWORK), key: 'invite-code' }, newToken);
  const network = openNetwork(clock, { plcUrl, pdsUrl }, { caBundle });
  try {
    const { did } = await ensureAccount(network, secrets, ACCOUNT_PATH, HANDLE, inviteCode);
    const allowedHosts = [
      ...new Set([plcUrl, pdsUrl, relayUrl, ingressUrl].map((url) => new URL(url).hostname)),
    ];
    if (domain) allowedHosts.push(`*.${domain.replace(/:\d+$/, '')}`);
    const account = { accountPath: ACCOUNT_PATH, did, handle: HANDLE };
    return { plcUrl, pdsUrl, relayUrls: [relayUrl], ingressUrl, allowedHosts, caBundle, ...account };
  } catch (error) {
    if (!hasReason(error, 'Unreachable')) throw error;
    throw new TenderError('Unreachable', `this host cannot reach its own market: ${error.message}`, {
      next: `Check --address. If it is right, let this host reach ${plcUrl} and ${pdsUrl}: the next try uses the same ports.`,
    });
  } finally {
    network.http.close();
  }
}
