import * as z from '../host/zod.ts';
import { commonStatus, strongRef, time } from './fields.ts';
import { defineKind, type ObjectOf } from './kind.ts';

export const StateSync = defineKind({
  kind: 'StateSync',
  plural: 'statesyncs',
  description: 'A message in the outbox. It is retried until it is published and delivered.',
  fields: {
    spec: z.strictObject({
      sink: z.strictObject({ adapter: z.literal('atproto.market.event') }),
      idempotencyKey: z.string(),
      payload: z.strictObject({
        receipt: strongRef,
        submitEventUrl: z.string().optional(),
        records: z
          .array(z.looseObject({ $type: z.string() }))
          .min(1)
          .describe('Published in one commit.'),
      }),
      suspend: z.boolean().optional().describe('Stored, but not to be sent yet.'),
    }),
    status: z
      .strictObject({
        phase: z
          .enum(['Pending', 'Delivering', 'Acked'])
          .default('Pending')
          .describe('Delivering: in the repo, but the peer has not been told yet.'),
        ...commonStatus,
        acked: strongRef.optional().describe('The first envelope, as read back from the repo.'),
        attempts: z.int().optional(),
        lastAttemptAt: time.optional(),
      })
      .prefault({}),
  },
  mutable: ['suspend'],
  columns: {
    Phase: ({ status }) => status.phase,
    Event: ({ spec }) => spec.idempotencyKey.split(':')[0],
    Attempts: ({ status }) => status.attempts,
    Message: ({ status }) => status.message,
  },
});
export type StateSync = ObjectOf<typeof StateSync>;
