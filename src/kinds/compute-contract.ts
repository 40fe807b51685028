import * as z from '../host/zod.ts';
import { exposedPorts } from './address.ts';
import {
  archivedUntil,
  commonStatus,
  did,
  dnsLabel,
  explanation,
  hostKey,
  localRef,
  name,
  next,
  port,
  sandboxResult,
  seconds,
  secretRef,
  size,
  strongRef,
  time,
} from './fields.ts';
import { defineKind, type ObjectOf } from './kind.ts';
import { endOf } from './lease-terms.ts';
import { extensionStatus, graceSeconds, leaseStatus } from './lease.ts';
import { uniqueBy } from './lists.ts';
import { DEFAULT_SIZE, formatDuration } from './quantity.ts';
import { MAX_SANDBOX_SECONDS } from './sandbox.ts';
import { sshPublicKey } from './ssh-public-key.ts';

export const USUAL_READY_SECONDS = 120;

const DAY = 86_400;
export const USUAL_TTL_SECONDS = DAY;
export const USUAL_KEEP_SECONDS = 8 * DAY;

const jsonObject = z.string().refine((text) => {
  try {
    return z.record(z.string(), z.unknown()).safeParse(JSON.parse(text)).success;
  } catch {
    return false;
  }
}, 'expected a JSON object, as text');

export const policyFields = {
  policy: z.string().max(253).default('tangled-vouch').describe('Whom to deal with.'),
  policyArgs: jsonObject.optional().describe("The policy's arguments, as JSON text."),
};

const tunnel = z.strictObject({ tag: dnsLabel.max(32), port });

export const isolation = z.enum(['vm']);

/** What is asked of the market. */
export const contractTemplate = {
  vmName: name.optional().describe("The guest's name. Default: the contract's."),
  computeKind: z.enum(['vm', 'deno']).default('vm').describe('A machine, or a sandboxed Deno program.'),
  isolation: isolation.optional().describe('Take only a machine with a kernel of its own.'),
  flavor: z.enum(['full']).optional().describe('Take only a VM with systemd and cloud-init.'),
  net: z
    .boolean()
    .optional()
    .describe('Let a Deno program reach public addresses. A bidder allows that to its operator alone.'),
  timeoutSeconds: z
    .int()
    .min(1)
    .max(MAX_SANDBOX_SECONDS)
    .optional()
    .describe(`How long a Deno program may run. Default: ${MAX_SANDBOX_SECONDS}.`),
  cpus: z.int().min(1).max(4096).default(DEFAULT_SIZE.cpus),
  mem: size.default(DEFAULT_SIZE.mem),
  disk: size.default(DEFAULT_SIZE.disk),
  ttlSeconds: seconds
    .default(USUAL_TTL_SECONDS)
    .describe(
      'The bidder ends the machine this long after it was asked for. The default gives way if no bidder sells that long.',
    ),
  userData: z
    .string()
    .max(65_536)
    .optional()
    .describe(
      'A cloud-config or a shell script, run at boot, or the Deno program. It is public, so it must hold no secret.',
    ),
  sshAuthorizedKeys: z
    .array(sshPublicKey)
    .max(64)
    .optional()
    .describe("Public keys for root, beside the Requester's own."),
  bidderDids: z.array(did).max(256).optional().describe('Ask only these bidders.'),
  denyBidderDids: z.array(did).max(256).optional().describe('Never ask these bidders.'),
  ...policyFields,
  vmReadyTimeoutSec: seconds
    .default(USUAL_READY_SECONDS)
    .describe('How long the guest may take to boot and run its user data.'),
  tunnels: z
    .array(tunnel)
    .max(64)
    .check(uniqueBy('tag'))
    .optional()
    .describe('Names for ports of the guest, as in "tender proxy NAME TAG".'),
};

const FIELDS_OF = { vm: ['isolation', 'flavor'], deno: ['net', 'timeoutSeconds'] } as const;

/** For `.check()` on a template, so that no field is ignored in silence. */
export const fitsComputeKind: z.core.CheckFn<
  Omit<z.output<z.ZodObject<typeof contractTemplate>>, 'ttlSeconds'>
> = ({ value, issues }) => {
  const other = value.computeKind === 'vm' ? 'deno' : 'vm';
  for (const field of FIELDS_OF[other]) {
    const input = value[field];
    if (input !== undefined)
      issues.push({ code: 'custom', input, path: [field], message: `is only for "computeKind: ${other}"` });
  }
};

/** Fields of a template that other implementations serve and Tender does not. */
export const UNSERVED_IN_TEMPLATE = [
  'agent',
  'association',
  'guestTools',
  'tunnels[].transport',
  'tunnels[].server',
];

export const nodeJoin = z.strictObject({ clusterRef: localRef });

const answer = z.strictObject({
  did,
  verdict: z.enum([
    'considered',
    'chosen',
    'notChosen',
    'denied',
    'policyRejected',
    'declined',
    'refused',
    'offline',
  ]),
  uri: z.string().optional(),
  cost: z.number().optional(),
  arrivedAt: time.optional(),
  reason: z.string().optional(),
  message: z.string().optional(),
  next: z.string().optional(),
});

const step = z.enum([
  'requested',
  'rfp_submitted',
  'winner_selected',
  'accepted',
  'receipt',
  'network',
  'released',
]);

const progress = z.strictObject({
  phase: step,
  timestamps: z.partialRecord(step, time),
  requesterDid: did,
  rfpUri: z.string().describe('Chosen before the request is written, so that a repeat finds it.'),
  rfp: strongRef.optional(),
  winner: z.strictObject({ did }).optional(),
  bid: strongRef.optional(),
  accept: strongRef.optional(),
  acceptWithdrawnAt: time.optional().describe('When an accept that got no answer by streams was taken back.'),
  receipt: strongRef.optional(),
  vmAddress: z.string().optional().describe('An iroh ticket that leads to port 22.'),
  hostKeys: z.strictObject({ keys: z.array(hostKey) }).optional(),
  networks: z.array(z.strictObject({ tag: z.string(), kind: z.string(), address: z.string() })).optional(),
  warnings: z
    .array(z.string())
    .optional()
    .describe('What the guest ignored or failed to run in the user data.'),
  sandbox: sandboxResult.optional(),
  termination: z
    .strictObject({ reason: z.string(), observedAt: z.string(), event: strongRef })
    .optional()
    .describe("The bidder's signed word that the machine is gone."),
});

export const ComputeContract = defineKind({
  kind: 'ComputeContract',
  plural: 'computecontracts',
  shortNames: ['contract', 'contracts', 'cc'],
  description: 'One rental, from the request to the release.',
  fields: {
    spec: z
      .strictObject({
        ...contractTemplate,
        secretsRef: secretRef
          .optional()
          .describe('Files for the guest: a JSON array of {path, value, mode}. Default key: `bundle`.'),
        minTtlSeconds: seconds
          .optional()
          .describe(
            'The least to settle for if no bidder sells `ttlSeconds`. Default: any if that is a day, and otherwise no less.',
          ),
        graceSeconds: graceSeconds.optional(),
        renew: z
          .boolean()
          .optional()
          .describe('Keep moving the expiry, to up to a day ahead, if the bidder takes renewals.'),
        extendTo: time
          .optional()
          .describe('Ask the bidder for this later expiry. `status.extension` has the answer.'),
        nodeJoin: nodeJoin.optional().describe('The machine is to be a Kubernetes node.'),
        expose: exposedPorts,
        release: z.boolean().optional().describe('Give the machine back. This cannot be undone.'),
        abandon: z
          .boolean()
          .optional()
          .describe("Release it, and let nothing wait for the bidder's word. This cannot be undone."),
        releaseRequestedAt: time.optional().describe('Changing it retries a release at once.'),
        ttlSecondsAfterFinished: z
          .int()
          .min(0)
          .default(USUAL_KEEP_SECONDS)
          .describe('How long the contract is kept once it is Released or Failed.'),
      })
      .check(fitsComputeKind)
      .prefault({}),
    status: z
      .strictObject({
        phase: z
          .enum(['Pending', 'Requesting', 'Held', 'Releasing', 'Abandoned', 'Released', 'Failed'])
          .default('Pending')
          .describe('Released and Failed both mean that no machine runs. An Abandoned one may.'),
        ...commonStatus,
        reason: z.string().optional(),
        next,
        expiresAt: time.optional(),
        ttlSeconds: seconds.optional().describe('The shorter lifetime that it has settled for.'),
        lease: leaseStatus.optional().describe('There if the bidder takes renewals for this contract.'),
        extension: extensionStatus.optional().describe('The last request for a later expiry.'),
        preparation: z
          .strictObject({ firstSeenAt: time, lastSeenAt: time })
          .optional()
          .describe('When a bidder said that it was getting ready. That time counts towards no timeout.'),
        grant: z
          .strictObject({
            uri: z.string(),
            issuer: z.string(),
            subject: z.string(),
            audience: z.string(),
            tunnel: z.string().optional().describe('If set, the only way to the secrets.'),
          })
          .optional()
          .describe('Whose token may fetch the secrets. Stored before the record at `uri` is written.'),
        secretsFetchedAt: time.optional().describe('When the guest first fetched its secrets.'),
        secretsError: z.string().optional().describe('Why the guest could not write them, in its own words.'),
        finishedAt: time.optional(),
        archivedUntil,
        failure: explanation
          .optional()
          .describe('Set while a failed rental gives its machine back, and after.'),
        bids: z.array(answer).optional().describe("Each bidder's answer, and what became of it."),
        release: z
          .strictObject({
            requestedAt: time,
            publishedAt: time.optional().describe('Since then the bidder can find the release in our repo.'),
            abandonedAt: time.optional(),
          })
          .optional(),
        dark: z
          .strictObject({
            since: time.describe('Its last sign of life.'),
            givenUpAt: time.optional().describe('From then on nothing waits for the bidder.'),
          })
          .optional()
          .describe('Set while the bidder is dark.'),
        contract: progress.optional(),
      })
      .prefault({}),
  },
  unserved: UNSERVED_IN_TEMPLATE.map((field) => `spec.${field}`),
  mutable: ['expose', 'extendTo', 'release', 'abandon', 'releaseRequestedAt', 'ttlSecondsAfterFinished'],
  columns: {
    Phase: ({ status }) => status.phase,
    Size: ({ spec }) => `${spec.cpus}cpu/${spec.mem}/${spec.disk}`,
    Bidder: ({ status }) => status.contract?.winner?.did,
    Expires: ({ status }, now) => {
      const end = endOf(status);
      return end && formatDuration(Date.parse(end) - now);
    },
    Reason: ({ status: { reason, dark } }, now) =>
      dark ? `${reason} (silent for ${formatDuration(now - Date.parse(dark.since))})` : reason,
  },
});
export type ComputeContract = ObjectOf<typeof ComputeContract>;
export type ContractSpecInput = NonNullable<NonNullable<typeof ComputeContract.input>['spec']>;
export type BidderAnswer = z.output<typeof answer>;
export type Progress = z.output<typeof progress>;
