import * as z from '../host/zod.ts';
import { componentColumns, componentFacts, componentSpec } from './component.ts';
import { contractTemplate } from './compute-contract.ts';
import { localRef, seconds, secretRef } from './fields.ts';
import { defineKind, type ObjectOf } from './kind.ts';
import { LONGEST_SECONDS, USUAL_GRACE_SECONDS } from './lease-terms.ts';
import { graceSeconds } from './lease.ts';

const { suspend, restartPolicy, restartedAt, serve } = componentSpec;
const { cpus, mem, disk, isolation, flavor, userData, policy, policyArgs, vmReadyTimeoutSec } =
  contractTemplate;
const count = z.int().positive();

export const SshServer = defineKind({
  kind: 'SshServer',
  plural: 'sshservers',
  description: "Rents a machine for each ssh login, as the gateway's member whose key it was.",
  fields: {
    spec: z.strictObject({
      suspend,
      restartPolicy,
      restartedAt,
      serve: serve.unwrap().pick({ host: true, port: true, publicHost: true }).prefault({}),
      gatewayRef: localRef.describe('The GatewayAPI whose members may log in.'),
      hostKeyRef: secretRef
        .pick({ path: true })
        .optional()
        .describe(
          'A secret whose one file is its private host key. Default: one that it makes, and keeps in the vault.',
        ),
      machine: z
        .strictObject({
          cpus,
          mem,
          disk,
          isolation,
          flavor,
          userData,
          policy,
          policyArgs,
          vmReadyTimeoutSec,
          graceSeconds: graceSeconds.default(USUAL_GRACE_SECONDS),
          ttlSeconds: seconds
            .optional()
            .describe(
              "Its lifetime, whatever becomes of the gateway. Default: a day, or the member's quota if less.",
            ),
        })
        .prefault({})
        .describe('What a login rents.'),
      keepSeconds: seconds
        .default(900)
        .describe('How long a named machine is kept with nobody connected, if the login does not say.'),
      maxKeepSeconds: z
        .int()
        .min(0)
        .max(LONGEST_SECONDS)
        .default(28_800)
        .describe('The longest that a login may ask for. 0: none is kept.'),
      maxConnections: count.default(10_000),
      maxConnectionsPerMember: count.default(64),
      maxUnauthenticatedPerAddress: count.default(32).describe('At one time. An IPv6 /64 is one address.'),
      maxFailuresPerMinute: count
        .default(60)
        .describe('Connections from one address that end with no login.'),
      maxAuthAttempts: count.default(6).describe('Keys that one connection may have refused.'),
      authTimeoutSeconds: seconds.default(120),
      keepaliveSeconds: count
        .max(3600)
        .default(15)
        .describe(
          'How often a silent client is asked for a sign of life. It is dead after three go unanswered.',
        ),
    }),
    status: componentFacts
      .extend({ fingerprint: z.string().optional().describe('Of its host key, as ssh shows it.') })
      .prefault({}),
  },
  columns: { ...componentColumns, Fingerprint: ({ status }) => status.fingerprint },
});
export type SshServer = ObjectOf<typeof SshServer>;
