const BASE = 'com.publicdomainrelay.temp';

export const NSID = {
  vm: `${BASE}.compute.vm`,
  wifConfig: `${BASE}.compute.config.wif.simple`,
  rfp: `${BASE}.market.rfp`,
  bid: `${BASE}.market.bid`,
  freeTerms: `${BASE}.market.bids.free`,
  x402Terms: `${BASE}.market.bids.x402`,
  accept: `${BASE}.market.accept`,
  receipt: `${BASE}.market.receipt`,
  event: `${BASE}.market.event`,
  offering: `${BASE}.market.offering`,
  heartbeat: `${BASE}.market.heartbeat`,
  lease: `${BASE}.market.lease`,
  renewal: `${BASE}.market.renewal`,
  relays: `${BASE}.market.relays`,
  association: `${BASE}.market.association`,
  keyBinding: `${BASE}.badgeBlueKeys`,

  onNetwork: `${BASE}.compute.events.vm.onNetwork`,
  hostKeys: `${BASE}.compute.events.vm.hostKeys`,
  sandbox: `${BASE}.compute.events.vm.sandbox`,
  delete: `${BASE}.compute.events.vm.delete`,
  terminated: `${BASE}.compute.events.vm.terminated`,

  submitRfp: `${BASE}.market.submitRfp`,
  submitBid: `${BASE}.market.submitBid`,
  submitAccept: `${BASE}.market.submitAccept`,
  submitEvent: `${BASE}.market.submitEvent`,
  renewLeases: `${BASE}.market.renewLeases`,
  getSecrets: `${BASE}.compute.secrets.getSecrets`,

  signature: 'network.attested.signature',
  strongRef: 'com.atproto.repo.strongRef',
  vouch: 'sh.tangled.graph.vouch',
  sshKey: 'sh.tangled.publicKey',
  endorsement: 'link.ident.endorsement',
  rbac: 'com.fedproxy.rbac',
  policy: 'computer.socialweb.temp.policy.ghalite',
  infra: 'computer.socialweb.infra',
  ephemeralInfra: 'computer.socialweb.ephemeralInfra',
} as const;

const EVENT_TYPES = [NSID.onNetwork, NSID.hostKeys, NSID.sandbox, NSID.delete, NSID.terminated] as const;
export type EventType = (typeof EVENT_TYPES)[number];

export function isEventType(collection: string): collection is EventType {
  return EVENT_TYPES.some((type) => type === collection);
}
