import * as z from '../host/zod.ts';
import { explanation, seconds, time } from './fields.ts';
import { LEAST_GRACE_SECONDS } from './lease-terms.ts';

export const graceSeconds = seconds
  .min(LEAST_GRACE_SECONDS, `a grace is ${LEAST_GRACE_SECONDS} seconds at least: give a longer time`)
  .describe('A bidder that takes renewals ends the machine once it has heard none for this long.');

/** Of a contract. */
export const leaseStatus = z.strictObject({
  graceSeconds: seconds.optional().describe('Of the short lease, as the receipt has it.'),
  renewedAt: time.optional().describe('When the last renewal that the bidder confirmed was sent.'),
  failure: explanation.optional().describe('Why the last renewal failed.'),
});

export const extensionStatus = z.strictObject({
  until: time,
  askedAt: time.describe('Stored before the request is published.'),
  extendTo: time.optional().describe('The last `spec.extendTo` that was acted on.'),
  answeredAt: time.optional(),
  refusal: explanation.optional(),
  failure: explanation.optional().describe('Why there is no answer yet.'),
});

/** Of a Bid. */
export const leaseTerms = z.strictObject({
  soldAt: time.describe('The longest lifetime counts from here.'),
  graceSeconds: seconds.optional(),
  renewalKey: z.string().optional().describe("Of the requester's renewal record."),
  rolling: z.boolean().optional().describe('The requester means to keep moving the expiry.'),
});

export const extensionAnswer = z
  .strictObject({ askedAt: z.string(), refusal: explanation.optional(), published: z.boolean().optional() })
  .describe('The answer to `spec.extension`. It is stored, with the new expiry, before it is published.');
