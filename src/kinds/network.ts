import * as z from '../host/zod.ts';
import {
  componentColumns as columns,
  componentSpec,
  componentStatus as status,
  serviceRef,
} from './component.ts';
import { localRef, size } from './fields.ts';
import { defineKind, type ObjectOf } from './kind.ts';

export const Plc = defineKind({
  kind: 'Plc',
  plural: 'plcs',
  description: 'A directory of did:plc identities.',
  fields: {
    spec: z
      .strictObject({
        ...componentSpec,
        registrars: z
          .array(localRef)
          .max(16)
          .optional()
          .describe('The Pds objects that may register a DID. Default: anyone may.'),
      })
      .prefault({}),
    status,
  },
  columns,
});
export type Plc = ObjectOf<typeof Plc>;

export const quota = z.strictObject({
  writesPerMinute: z
    .int()
    .positive()
    .default(3000)
    .describe('A record counts once, and once more for each 16K.'),
  size: size.default('96M').describe('Of all its records.'),
});

export const Pds = defineKind({
  kind: 'Pds',
  plural: 'pds',
  description: 'A host of accounts and their signed repos.',
  fields: {
    spec: z.strictObject({
      ...componentSpec,
      plcRef: serviceRef,
      quota: quota
        .optional()
        .describe('For each account. Default: none at a loopback address, and else the defaults below.'),
    }),
    status,
  },
  columns,
});
export type Pds = ObjectOf<typeof Pds>;

export const Relay = defineKind({
  kind: 'Relay',
  plural: 'relays',
  description: 'Follows repo hosts, merges their firehoses, and says which repos hold a collection.',
  fields: {
    spec: z.strictObject({ ...componentSpec, plcRef: serviceRef, pdsRefs: z.array(serviceRef).max(256) }),
    status,
  },
  columns,
});
export type Relay = ObjectOf<typeof Relay>;
