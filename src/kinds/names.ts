// Names that clients need too. Nothing here may load zod, which takes longer than Node does to start.

export const GROUP = 'socialweb.computer';
export const VERSION = 'v1alpha1';
export const API_VERSION = `${GROUP}/${VERSION}`;

export const DEFAULT_WORKSPACE = 'default';

/** The workspace of a gateway's member is named by a hash of its DID. The home's owner never rents in one. */
export const MEMBER_WORKSPACE_PATTERN = /^member-[0-9a-f]{32}$/;
/** The names that the entries of an Infra or an EphemeralInfra give their contracts. */
export const INFRA_CONTRACT_PATTERN = /^e?infra-/;

export const CONTRACT_FINALIZER = `computecontract.${GROUP}/release`;

/** On a contract that ends with its client: the id of the connection which that client keeps open. */
export const SESSION_ANNOTATION = `tender.${GROUP}/session`;
/** On an object that a Kubernetes API server took and Tender would not have: what is wrong with it. Never stored. */
export const FAULT_ANNOTATION = `tender.${GROUP}/fault`;
/** On the record that an abandoned contract left when it was deleted: the name that it had. */
export const FORMER_NAME_ANNOTATION = `tender.${GROUP}/former-name`;
/** On everything that a bidder makes: the name of its Bidder. */
export const BIDDER_LABEL = `tender.${GROUP}/bidder`;

export const NAME_PATTERN = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/;
export const DNS_LABEL_PATTERN = /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/;
export const DID_PATTERN = /^did:[a-z]+:[a-zA-Z0-9._:%-]{0,2000}[a-zA-Z0-9._-]$/;

/** Where an API server serves a group and version. */
export function apiPath(apiVersion: string): string {
  return apiVersion.includes('/') ? `/apis/${apiVersion}` : `/api/${apiVersion}`;
}

/** What a bidder can make machines of, the strongest first. */
export const MACHINE_BACKENDS = ['firecracker', 'qemu', 'namespace'] as const;
export type MachineBackend = (typeof MACHINE_BACKENDS)[number];
export const BACKENDS = [...MACHINE_BACKENDS, 'deno'] as const;
export type BackendName = (typeof BACKENDS)[number];

/** The reason of a bidder that is building or installing what a request needs, and of a contract that waits for it. */
export const PREPARING = 'Preparing';
/** How long a contract waits for that. */
export const MAX_PREPARING_MINUTES = 30;

/** The reason of a contract that waits because nothing runs its workspace's contracts. */
export const NO_REQUESTER = 'NoRequester';

/** What a home runs. `local` combines only with `gateway`, and the others with each other. */
export const PROFILES = ['local', 'requester', 'bidder', 'network', 'gateway'] as const;
export type Profile = (typeof PROFILES)[number];

export function canCombine(profiles: Profile[]): boolean {
  return !profiles.includes('local') || profiles.every((each) => each === 'local' || each === 'gateway');
}

/** `gateway` alone names no market, and so is added to the profiles that a home has. */
export function profilesMeant(asked: Profile[], now: Profile[]): Profile[] {
  return asked.every((each) => each === 'gateway') ? [...new Set([...now, ...asked])] : asked;
}

/** On a component that is suspended because its profile is not in use, until that profile returns. */
export const PARKED_ANNOTATION = `tender.${GROUP}/parked`;

export function isParked({ metadata }: { metadata: { annotations?: Record<string, string> } }): boolean {
  return metadata.annotations?.[PARKED_ANNOTATION] !== undefined;
}

/** The policies that go by who the other party is. */
export const TRUST_POLICIES = ['tangled-vouch', 'mutuals', 'only-me', 'open'] as const;

export const IROH_MODES = ['public', 'direct', 'none'] as const;

/** Names the one replica that acts on an object, where several share a store. */
export const REPLICA_LABEL = `tender.${GROUP}/replica`;
/** Says which market the replicas are in. */
export const MARKET_CONFIG_MAP = 'tender-market';
/** Marks the Leases that are ours. */
export const LEASE_LABEL = `tender.${GROUP}/lease`;

/** The work that any replica can do, and one at a time does. */
export const ROLES = ['requester', 'infra', 'placement'] as const;
export type Role = (typeof ROLES)[number];

export function replicaOf({
  metadata,
}: {
  metadata: { labels?: Record<string, string> };
}): string | undefined {
  return metadata.labels?.[REPLICA_LABEL];
}

/** An entry of `allowedHosts`, spelled as a URL spells its host. */
export const ALLOWED_HOST = /^((\*\.)?[a-z\d_.-]{1,253}|\[[\da-f:]+\])(:\d{1,5})?$/;

/** Begins the name of a folder in the home where a backup is packed or unpacked. */
export const DRAFT_PREFIX = '.backup-';
/** On a Cluster: the name of such a folder, which has the snapshot that it starts from. */
export const RESTORE_ANNOTATION = `tender.${GROUP}/restore`;
