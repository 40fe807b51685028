import * as z from '../host/zod.ts';
import { componentColumns, componentFacts } from './component.ts';
import { policyFields } from './compute-contract.ts';
import { did, name } from './fields.ts';
import { defineKind, type ObjectOf } from './kind.ts';
import { bidderSources, party } from './parties.ts';
import { quotas } from './quotas.ts';

export const GatewayAPI = defineKind({
  kind: 'GatewayAPI',
  plural: 'gatewayapis',
  shortNames: ['gateway', 'gateways'],
  description: 'Rents machines and runs clusters for other people, each as their own account.',
  fields: {
    spec: z.strictObject({
      ...party,
      accountRef: party.accountRef.describe("The operator's account, for whom the policy decides."),
      ...bidderSources,
      ...policyFields,
      policy: policyFields.policy.describe('Whom to admit.'),
      exposeDomain: name
        .max(189)
        .regex(/(^|\.)[a-z][^.]*$/, 'expected a domain, such as apps.example')
        .optional()
        .describe('Exposed ports get host names under it. Default: `localhost`, for plain HTTP on loopback.'),
      preload: z
        .array(z.string().max(4096).startsWith('/', 'expected an absolute path'))
        .max(64)
        .optional()
        .describe("Image archives on this host, which every node of every member's cluster loads."),
      maxMembers: z.int().min(0).default(100),
      revoked: z.array(did).max(4096).default([]).describe('Accounts to shut out, whatever the policy says.'),
      quotas: quotas.prefault({}).describe('The most that each member has.'),
    }),
    status: componentFacts.prefault({}),
  },
  columns: componentColumns,
});
export type GatewayAPI = ObjectOf<typeof GatewayAPI>;
