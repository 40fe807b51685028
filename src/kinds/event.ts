import * as z from '../host/zod.ts';
import { time } from './fields.ts';
import { defineKind, type ObjectOf } from './kind.ts';

export const Event = defineKind({
  apiVersion: 'v1',
  kind: 'Event',
  plural: 'events',
  shortNames: ['ev'],
  description:
    'Something that happened to an object. It goes when that object does, or a day after it last happened.',
  fields: {
    involvedObject: z.strictObject({
      apiVersion: z.string(),
      kind: z.string(),
      namespace: z.string(),
      name: z.string(),
      uid: z.string(),
    }),
    type: z.enum(['Normal', 'Warning']),
    reason: z.string(),
    message: z.string(),
    count: z.int(),
    firstTimestamp: time,
    lastTimestamp: time,
  },
  selectable: [
    'type',
    'reason',
    ...['apiVersion', 'kind', 'namespace', 'name', 'uid'].map((field) => `involvedObject.${field}`),
  ],
  columns: {
    Type: (event) => event.type,
    Reason: (event) => event.reason,
    Object: ({ involvedObject }) => `${involvedObject.kind.toLowerCase()}/${involvedObject.name}`,
    Message: (event) => event.message,
  },
});
export type Event = ObjectOf<typeof Event>;
