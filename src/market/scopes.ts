import { NSID } from './nsid.ts';

/** Every collection that Tender writes to. */
const COLLECTIONS = [
  NSID.keyBinding,
  NSID.vouch,
  NSID.sshKey,
  NSID.relays,
  NSID.endorsement,
  NSID.association,
  NSID.rbac,
  NSID.infra,
  NSID.ephemeralInfra,
  NSID.offering,
  NSID.heartbeat,
  NSID.vm,
  NSID.rfp,
  NSID.bid,
  NSID.freeTerms,
  NSID.wifConfig,
  NSID.accept,
  NSID.receipt,
  NSID.event,
  NSID.onNetwork,
  NSID.hostKeys,
  NSID.sandbox,
  NSID.delete,
  NSID.terminated,
  NSID.lease,
  NSID.renewal,
];

/** Every method for which it asks its PDS for a token. Any peer may be the audience. */
const METHODS = [NSID.submitRfp, NSID.submitBid, NSID.submitAccept, NSID.submitEvent, NSID.renewLeases];

const list = (name: string, values: string[]) => values.map((value) => `${name}=${value}`).join('&');

/** What to ask for by OAuth, narrowest first. The second is for servers that have no granular scopes. */
export const OAUTH_SCOPES = [
  `atproto repo?${list('collection', COLLECTIONS)} rpc?${list('lxm', METHODS)}&aud=*`,
  'atproto transition:generic',
] as const;
