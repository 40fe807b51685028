import { rootCertificates } from 'node:tls';
import { askingPds } from '../atproto/identify.ts';
import { generateSecret } from '../atproto/keys.ts';
import { revoke } from '../atproto/session/session.ts';
import type { Instance, ServiceContext } from '../components/service.ts';
import type { Gateway, Premises } from '../gateway/context.ts';
import { AddressBook } from '../gateway/expose/book.ts';
import { withAddresses } from '../gateway/expose/site.ts';
import { gatewaySite } from '../gateway/gateway.ts';
import { Roster, type RosterOptions } from '../gateway/members/roster.ts';
import { messageOf } from '../host/errors.ts';
import { checkArchive } from '../host/image-archive.ts';
import type { GatewayAPI } from '../kinds/gateway.ts';
import { Plc, Relay } from '../kinds/network.ts';
import type { Party } from '../market/party.ts';
import type { Site } from '../net/listen.ts';
import type { Network } from './accounts.ts';
import type { Logins } from './logins.ts';
import { ISSUED_PATH } from './market-certificates.ts';

/** Where a member's workspace has its signing key. */
const ACCOUNT_PATH = 'accounts/member';

export interface GatewayInstance extends Instance {
  gateway: Gateway;
  roster: Roster;
  operator: Party;
}

export interface GatewayParts {
  premises: Premises;
  network: Network;
  operator: Party;
  logins: Logins;
  /** Of the Requester that runs in a workspace. */
  siteIn(workspace: string): Site | undefined;
}

export async function startGateway(
  context: ServiceContext<GatewayAPI>,
  { premises: lent, network, operator, logins, siteIn }: GatewayParts,
): Promise<GatewayInstance> {
  const { url, log } = context;
  let { object } = context;
  const premises = { ...lent, runtime: { ...lent.runtime, log } };

  for (const file of object.spec.preload ?? []) await checkArchive(file);

  const keep: RosterOptions['keep'] = async ({ did, pdsUrl, workspace }, credential) => {
    const [secrets, path] = [premises.vault.workspace(workspace), ACCOUNT_PATH];
    const signingKey = await secrets.ensure({ path, key: 'signing-key' }, () => generateSecret('prime256v1'));
    await secrets.ensure({ path, key: 'did' }, () => did);
    const before = await (await logins.sessionOf({ did, signingKey, signInAt: url })).replace(credential);
    if (!before) return;
    await revoke({ http: network.http, pdsUrl }, did, before).catch((error: unknown) =>
      log.warn({ did, error: messageOf(error) }, 'sign-in not revoked'),
    );
  };

  const requesterSpec = await requesterSpecs(context, network);
  const roster = new Roster({ ...premises, object: () => object, url, operator, requesterSpec, keep });
  const stopping = new AbortController();
  const gateway: Gateway = {
    ...premises,
    get object() {
      return object;
    },
    url,
    did: `did:web:${encodeURIComponent(new URL(url).host)}`,
    ca: authoritiesOf(object),
    members: roster,
    network,
    signal: stopping.signal,
  };
  const site = gatewaySite(gateway, {
    roster,
    siteIn,
    resolveHandle: askingPds(network.http, network.pdsUrl),
  });
  const book = new AddressBook(premises);
  try {
    await book.start();
    await roster.start();
  } catch (error) {
    book.stop();
    throw error;
  }
  return {
    gateway,
    roster,
    operator,
    site: withAddresses(gateway, book, site),
    status: { did: gateway.did },
    async adjust(latest) {
      const isNew = latest.metadata.generation !== object.metadata.generation;
      object = latest as GatewayAPI;
      if (isNew) roster.reviewAll();
    },
    async stop() {
      stopping.abort();
      book.stop();
      await roster.stop();
    },
  };
}

/** A kubeconfig that names authorities trusts no others, and a proxy in a private market may have a public certificate. */
function authoritiesOf({ spec: { caBundle, serve } }: GatewayAPI): string | undefined {
  if (!caBundle || serve.tlsRef?.path === ISSUED_PATH) return caBundle;
  return [caBundle, ...rootCertificates].join('\n');
}

/** A member's Requester is in the gateway's market. A reference cannot leave its workspace, so the servers go by URL. */
async function requesterSpecs(
  { object: { spec }, url, resolve }: ServiceContext<GatewayAPI>,
  network: Network,
): Promise<RosterOptions['requesterSpec']> {
  const { bidderDIDs, caBundle, delivery, iroh } = spec;
  const plcRef = { url: await resolve(Plc, spec.plcRef) };
  const relayRefs = await Promise.all(
    spec.relayRefs.map(async (ref) => ({ url: await resolve(Relay, ref) })),
  );
  const streams =
    spec.streams &&
    (await Promise.all(
      spec.streams.map(async (each) => ({
        ...each,
        serverRef: { url: await resolve(Relay, each.serverRef) },
      })),
    ));
  const allowedHosts = [...new Set([...spec.allowedHosts, new URL(network.pdsUrl).host])];
  const shared = { plcRef, relayRefs, streams, allowedHosts, bidderDIDs, caBundle, delivery, iroh };
  return ({ pdsUrl }) => ({
    ...shared,
    pdsRef: { url: pdsUrl },
    accountRef: { path: ACCOUNT_PATH },
    gatewayUrl: url,
  });
}
