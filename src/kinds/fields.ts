import * as z from '../host/zod.ts';
import { LONGEST_SECONDS } from './lease-terms.ts';
import { DID_PATTERN, DNS_LABEL_PATTERN, NAME_PATTERN } from './names.ts';
import { parseSize } from './quantity.ts';

export const name = z
  .string()
  .max(253)
  .regex(
    NAME_PATTERN,
    'use lower-case letters, digits, "-" and ".", and begin and end with a letter or digit',
  );

export const dnsLabel = z
  .string()
  .regex(DNS_LABEL_PATTERN, 'use up to 63 lower-case letters, digits and "-", with no "-" at either end');

export const did = z.string().regex(DID_PATTERN, 'expected a DID, such as did:plc:abc123');

export const time = z.iso.datetime({ offset: true });

export const port = z.int().min(1).max(65_535);

export const httpUrl = z.url({ protocol: /^https?$/ });

/** At most ten years, so that a deadline made from it is still a date. */
export const seconds = z.int().positive().max(LONGEST_SECONDS);

export const size = z
  .union([z.string(), z.number()])
  .refine((value) => parseSize(value) !== undefined, 'expected a size such as 512M, 4G or 4096 (MiB)')
  .meta({ pattern: '^ *[0-9]+(\\.[0-9]+)? ?([kmgtKMGT][iI]?[bB]?)? *$' });

export const localRef = z.strictObject({ name });

export const strongRef = z.strictObject({ uri: z.string(), cid: z.string() });

export const secretRef = z
  .strictObject({
    path: z
      .string()
      .max(1024)
      .regex(/^\w[\w.:-]*(\/\w[\w.:-]*)*$/, 'expected words joined by "/", such as shop/database'),
    key: z.string().max(253).optional(),
    mount: z.string().max(253).optional().describe('Ignored: a workspace has one vault.'),
    vault: z.record(z.string(), z.string()).optional().describe('Ignored: a workspace has one vault.'),
  })
  .describe("A secret in this workspace's vault.");
export type SecretRef = z.output<typeof secretRef>;

export const flavor = z
  .enum(['node', 'full'])
  .describe(
    'A node has what it takes to join a Kubernetes cluster. A full guest has systemd and cloud-init.',
  );

export const cidr = z.cidrv4('expected an IPv4 range, such as 192.168.1.0/24');

export const sandboxEnding = z.strictObject({
  exitCode: z.int().describe('-1 if it was killed.'),
  timedOut: z.boolean().optional(),
  stoppedBy: z
    .string()
    .optional()
    .describe('The cap that it was killed for reaching: time, memory or output.'),
});

export const sandboxResult = sandboxEnding
  .extend({ stdout: z.string(), stderr: z.string() })
  .describe("How a sandbox's program ended, and what it printed.");

export const hostKey = z.strictObject({ type: z.string(), publicKey: z.string() });
export type HostKey = z.output<typeof hostKey>;

export const condition = z.strictObject({
  type: z.string(),
  status: z.enum(['True', 'False', 'Unknown']),
  reason: z.string(),
  message: z.string(),
  observedGeneration: z.int().optional(),
  lastTransitionTime: time,
});
export type Condition = z.output<typeof condition>;

/** What every status has. */
export const commonStatus = {
  message: z.string().optional().describe('What is happening, or what went wrong.'),
  observedGeneration: z.int().optional(),
  conditions: z.array(condition).optional(),
};

export const next = z.string().optional().describe('What a person can do about it.');

export const archivedUntil = time
  .optional()
  .describe('There once it has finished and been archived: when it will be deleted.');

/** Why something waits or has failed, and what a person can do about it. */
export const explanation = z.strictObject({
  reason: z.string(),
  message: z.string(),
  next: z.string().optional(),
});
export type Explanation = z.output<typeof explanation>;
