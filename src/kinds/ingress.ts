import * as z from '../host/zod.ts';
import {
  componentColumns as columns,
  componentFacts,
  componentSpec,
  componentStatus as status,
  serviceRef,
} from './component.ts';
import { did, localRef, name, port } from './fields.ts';
import { defineKind, type ObjectOf } from './kind.ts';
import { party } from './parties.ts';

export const ingressDomain = z
  .string()
  .max(220)
  .refine(
    (text) => /^([a-z0-9-]+\.)*[a-z][a-z0-9-]*(:\d+)?$/.test(text) && URL.canParse(`https://${text}`),
    'expected a domain in lower case, with no "*." before it, such as in.example.com or in.example.com:8443',
  );

export const IngressProxy = defineKind({
  kind: 'IngressProxy',
  plural: 'ingressproxies',
  shortNames: ['ingress'],
  description: 'Gives an address to parties that have none, and carries calls and tunnels to them.',
  fields: {
    spec: z
      .strictObject({
        ...componentSpec,
        plcRef: serviceRef,
        allowedHosts: party.allowedHosts,
        admit: z
          .strictObject({
            pdsRefs: z.array(serviceRef).max(16).default([]).describe('Every account on these.'),
            dids: z.array(did).max(1024).default([]),
            anyone: z.boolean().optional(),
          })
          .refine(
            ({ pdsRefs, dids, anyone }) => anyone || pdsRefs.length + dids.length > 0,
            'say who may register, with pdsRefs, dids or anyone',
          )
          .describe('Who may register.'),
        ports: z
          .strictObject({ from: port, to: port })
          .refine(({ from, to }) => from <= to, '"from" is above "to"')
          .optional()
          .describe('Each registration keeps one of these. Default: any free port.'),
        domain: ingressDomain
          .optional()
          .describe('Instead of a port, each gets `https://LABEL.DOMAIN`, where a DispatcherTLS listens.'),
        maxRegistrations: z.int().min(1).max(4096).default(256),
      })
      .refine((spec) => !(spec.ports && spec.domain), 'give either ports or domain'),
    status,
  },
  columns,
  unserved: ['provider', 'relayRef', 'relayURL', 'relayTimeoutMilliseconds', 'keepaliveMilliseconds'].map(
    (field) => `spec.${field}`,
  ),
});
export type IngressProxy = ObjectOf<typeof IngressProxy>;

const { serve, caBundle: _, ...lifecycle } = componentSpec;

export const DispatcherTLS = defineKind({
  kind: 'DispatcherTLS',
  plural: 'dispatchertlses',
  description: "Serves an IngressProxy's domain on one port, with the operator's wildcard certificate.",
  fields: {
    spec: z.strictObject({
      ...lifecycle,
      serve: serve.refine(({ tlsRef }) => tlsRef, 'give tlsRef, the certificate to serve'),
      upstreamRef: localRef.describe('The IngressProxy.'),
    }),
    status,
  },
  columns,
});
export type DispatcherTLS = ObjectOf<typeof DispatcherTLS>;

export const Exposure = defineKind({
  kind: 'Exposure',
  plural: 'exposures',
  description:
    'Keeps a component reachable through an ingress. The component publishes the address that it gets.',
  fields: {
    spec: z
      .strictObject(party)
      .omit({ serve: true })
      .extend({
        componentRef: z.strictObject({ kind: z.enum(['Bidder', 'Requester', 'GuestControlPlane']), name }),
        ingressRef: serviceRef,
      }),
    status: componentFacts
      .omit({ port: true, endpoint: true, endpoints: true })
      .extend({
        address: z
          .string()
          .optional()
          .describe('The origin last given. It is kept while the ingress is away.'),
      })
      .prefault({}),
  },
  columns: {
    Phase: ({ status }) => status.phase,
    Component: ({ spec }) => `${spec.componentRef.kind.toLowerCase()}/${spec.componentRef.name}`,
    Address: ({ status }) => status.address,
  },
});
export type Exposure = ObjectOf<typeof Exposure>;
