import { isIP } from 'node:net';
import { isAbsolute } from 'node:path';
import * as z from '../host/zod.ts';
import { hostName, origin } from './component.ts';
import { DELIVERY_MODES } from './delivery.ts';
import { httpUrl, seconds, size } from './fields.ts';
import { ingressDomain } from './ingress.ts';
import { relayUrls } from './iroh.ts';
import { MAX_LOCAL_BIDDERS, MAX_WARM } from './local-api.ts';
import { allow } from './machine.ts';
import {
  ALLOWED_HOST,
  canCombine,
  IROH_MODES,
  MACHINE_BACKENDS,
  type Profile,
  PROFILES,
  ROLES,
  TRUST_POLICIES,
} from './names.ts';
import { parseDuration, parsePorts } from './quantity.ts';

/** What the commented config file says of a setting. */
interface Note {
  text: string;
  /** As YAML, on one line. */
  example: string;
  /** Default: all. */
  profiles?: Profile[];
}
export const notes = z.registry<Note>();

function setting<T extends z.ZodType>(schema: T, example: string, text: string, profiles?: Profile[]) {
  const optional = schema.optional();
  notes.add(optional, { text, example, profiles });
  return optional;
}

const SELLING: Profile[] = ['local', 'bidder'];
const OUTSIDE: Profile[] = ['requester', 'bidder', 'network', 'gateway'];

const count = (max: number) => z.int('expected a whole number').min(0).max(max);
const orNone = <T extends z.ZodType>(schema: T, expected: string) =>
  z.union([z.literal('none'), schema], `expected ${expected}, or "none"`);
const file = z.string().refine(isAbsolute, 'expected a path that begins with "/"');
const duration = z.preprocess(
  (value) => (typeof value === 'string' && parseDuration(value)) || value,
  seconds,
);
const port = z.int('expected a port').min(1).max(65_535);
const areDistinct = (ports: object) => new Set(Object.values(ports)).size === Object.keys(ports).length;

/** The services whose place on the network can be set. */
const service = z.enum([
  'plc',
  'pds',
  'relay',
  'ingress',
  'requester',
  'bidder',
  'guestControlPlane',
  'gateway',
  'ssh',
]);
export type ServiceName = z.output<typeof service>;

export const INGRESS_PORTS = 256;
const PORT_RANGE = 'expected a range of ports, such as 7500-7599';

const profile = z
  .array(z.enum(PROFILES))
  .min(1)
  .refine(canCombine, '"local" combines with no other profile but "gateway"');

/** How a home is reached in an outside market, and how it hears from its peers. */
export const placeSettings = z.strictObject({
  address: setting(
    orNone(hostName, 'a host name or an IP address, with no scheme or port'),
    '192.168.1.10',
    "The name or IP address at which peers reach this host. A network finds it if the host has only one. Without it, a bidder or requester is reached through its market's ingress.",
    OUTSIDE,
  ),
  ports: setting(
    z.partialRecord(service, port).refine(areDistinct, 'two services have the same port'),
    '{ plc: 7401, pds: 7402, relay: 7403, ingress: 7404 }',
    `Ports for any of: ${service.options.join(', ')}. Default: a free one is picked once, and kept.`,
    OUTSIDE,
  ),
  urls: setting(
    z.partialRecord(service, origin),
    '{ pds: "https://pds.example.com" }',
    'Public URLs for the same services, where a proxy of yours holds the certificate. Such a service speaks plain HTTP on 127.0.0.1, at its entry in "ports".',
    OUTSIDE,
  ),
  tls: setting(
    orNone(z.strictObject({ cert: file, key: file }), 'the full paths of "cert" and "key"'),
    '{ cert: /etc/tender/fullchain.pem, key: /etc/tender/key.pem }',
    'Your own certificate for the address, as PEM files, which are read again every hour. Default: a network issues its own.',
    OUTSIDE,
  ),
  ingressPorts: setting(
    z.string(PORT_RANGE).refine(parsePorts, PORT_RANGE),
    '7500-7599',
    `The ports that the ingress gives out: one for a member who rents, and three for one who sells. Default: ${INGRESS_PORTS} are picked once, and kept.`,
    ['network'],
  ),
  ingressDomain: setting(
    orNone(ingressDomain, 'a domain in lower case, such as in.example.com'),
    'in.example.com',
    "A wildcard domain, under which each member gets a name in place of a port. Its names must lead to the ingress's port, with a certificate for them.",
    ['network'],
  ),
  ingress: setting(
    orNone(origin, 'an http(s) URL'),
    'https://ingress.example.com',
    "An ingress to be reached through. Default: the market's own, if it has one.",
    ['requester', 'bidder'],
  ),
  allowHost: setting(
    z.array(z.string().regex(ALLOWED_HOST, 'expected a host, host:port or *.domain')).max(32),
    '[192.168.1.20]',
    "Hosts with private addresses that peers may name, beside the market's own: those of members who have set an address. Default: none.",
    OUTSIDE,
  ),
  delivery: setting(
    z.enum(DELIVERY_MODES),
    'both',
    'How records reach peers: xrpc (calls), streams (a firehose or Jetstream) or both. Default: both.',
    OUTSIDE,
  ),
  jetstream: setting(
    orNone(httpUrl, 'an http(s) URL'),
    'https://jetstream.example.com',
    "A Jetstream to follow in place of the relays' firehoses. Default: the market's own, if it has one.",
    ['requester', 'bidder'],
  ),
  iroh: setting(
    z.union([z.enum(IROH_MODES), relayUrls], `expected ${IROH_MODES.join(', ')}, or a list of relays' URLs`),
    'public',
    "Trade with other implementations, whose guests are reached through iroh: public (with the relays and name service of iroh's makers), direct (with neither), a list of your own relays, or none. Default: none.",
    ['requester', 'bidder'],
  ),
});
export type Place = z.output<typeof placeSettings>;

/** What a bidder sells, and to whom. */
export const saleSettings = z.strictObject({
  cpus: setting(count(100_000).min(1), '4', "CPUs for sale. Default: all of the host's.", SELLING),
  mem: setting(
    size,
    '8G',
    "Memory for sale. Default: three quarters of the host's; in the local market, all.",
    SELLING,
  ),
  disk: setting(
    size,
    '100G',
    'Disk for sale. Default: what is free when the bidder is made; in the local market, the whole filesystem.',
    SELLING,
  ),
  maxGuests: setting(count(100_000), '10', 'The most guests that run at once. Default: no limit.', SELLING),
  maxLifetime: setting(
    orNone(duration, 'a time such as 12h'),
    '12h',
    'The longest that a guest is sold for. Default: as long as its renter asks.',
    SELLING,
  ),
  perRenter: setting(
    orNone(count(100_000), 'a whole number'),
    '2',
    'The most guests that one renter holds at a time. Default: no limit.',
    SELLING,
  ),
  perRenterCpus: setting(
    orNone(count(100_000).min(1), 'a whole number above 0'),
    '2',
    'The most CPUs that one renter holds at a time. Default: no limit.',
    SELLING,
  ),
  perRenterMem: setting(
    orNone(size, 'a size such as 4G'),
    '4G',
    'The most memory that one renter holds at a time. Default: no limit.',
    SELLING,
  ),
  policy: setting(
    z.enum(TRUST_POLICIES),
    'mutuals',
    'Whom to sell to: tangled-vouch (those you vouch for), mutuals (if they vouch for you too), only-me or open. Default: tangled-vouch.',
    SELLING,
  ),
  backend: setting(
    z.enum(['auto', ...MACHINE_BACKENDS]),
    'qemu',
    `What machines are made of: ${MACHINE_BACKENDS.join(', ')}, or auto for the quickest that may serve each request. Default: auto.`,
    SELLING,
  ),
  sharedKernel: setting(
    z.enum(['operator', 'trusted']),
    'trusted',
    "Who may run namespace guests and sandboxes, which share this host's kernel: operator (you), or trusted (all whom the policy allows). Default: others get VMs, and sandboxes only in the local market.",
    SELLING,
  ),
  warm: setting(count(MAX_WARM), '1', 'VMs that are kept running for the next rentals. Default: 0.', SELLING),
  allow: setting(
    allow,
    '[192.168.1.20/32]',
    'Private IPv4 ranges that new guests may reach. Default: none.',
    SELLING,
  ),
});

/** What `tender up` can change. */
export const marketSettings = z.strictObject({
  profile: setting(
    profile,
    '[network, bidder]',
    'What "tender up" runs: local, or any of requester, bidder and network; gateway goes with any. Default: as before.',
  ),
  ...placeSettings.shape,
  bidders: setting(count(MAX_LOCAL_BIDDERS), '3', 'Bidders in the local market. Default: 1.', ['local']),
  ...saleSettings.shape,
});

const ADDRESS = 'expected a port, or an IP address and a port, such as 0.0.0.0:9464 or [::]:9464';
const listenAddress = z
  .union([z.string(), z.number()], ADDRESS)
  .transform((given) => {
    const [, v6, v4, digits] = /^(?:\[(.+)\]:|([^:]+):)?(\d+)$/.exec(String(given)) ?? [];
    return { host: v6 ?? v4 ?? '127.0.0.1', port: Number(digits) };
  })
  .refine(({ host, port: number }) => isIP(host) > 0 && number <= 65_535, ADDRESS);

export const settings = marketSettings.extend({
  monitor: setting(
    listenAddress,
    '127.0.0.1:9464',
    'Where to serve /livez, /healthz, /readyz and /metrics, to anyone who can reach it. It is read when the daemon starts. Default: only on daemon.sock.',
  ),
  idleSeconds: setting(
    count(10 ** 8).min(1),
    '600',
    'How long a daemon that started by itself stays idle. Default: 600.',
    ['local', 'requester'],
  ),
  roles: setting(
    z.array(z.enum(ROLES)),
    `[${ROLES.join(', ')}]`,
    "On a Kubernetes API server, the roles that this replica may lead, or none. Default: all, but none in another replica's local market.",
  ),
  leaseSeconds: setting(
    count(3600).min(3),
    '15',
    'On a Kubernetes API server, how long the other replicas wait for this one before they take its roles. Default: 15.',
  ),
});
export type Settings = z.output<typeof settings>;

export const upRequest = marketSettings.extend({
  /** Lets a network change the addresses that its members know. */
  move: z.boolean().optional(),
  /** From variables and the config file. Unlike a flag, one that the profile does not read is no error. */
  configured: marketSettings.optional(),
});
export type MarketSettings = z.output<typeof upRequest>;
