import * as z from '../host/zod.ts';
import { commonStatus, httpUrl, name, next, secretRef, time } from './fields.ts';
import type { Resource } from './kind.ts';

export const hostName = z.union([z.ipv4(), z.ipv6(), z.hostname()], 'expected a host name or an IP address');

export const origin = z
  .string()
  .max(2048)
  .refine(
    (text) => /^https?:\/\/[^/?#@]+\/?$/.test(text) && URL.canParse(text),
    'expected an http(s) URL with no path, such as https://market.example',
  );

export const componentSpec = {
  suspend: z.boolean().optional().describe('Stop the service until this is cleared.'),
  restartPolicy: z.enum(['Always', 'OnFailure', 'Never']).default('Always'),
  restartedAt: time.optional().describe('Changing it restarts the service.'),
  serve: z
    .strictObject({
      host: z.union([z.ipv4(), z.ipv6()], 'expected an IP address').default('127.0.0.1'),
      port: z.int().min(0).max(65_535).default(0).describe('0: any free port, which is then kept.'),
      tlsRef: secretRef
        .pick({ path: true })
        .optional()
        .describe('Serve HTTPS, with the files `/cert.pem` and `/key.pem` of this secret.'),
      publicHost: hostName
        .optional()
        .describe('The name or address at which peers reach that port. Default: `host`.'),
      publicUrl: origin.optional().describe('Where peers reach it, if that is a proxy or a forwarded port.'),
    })
    .prefault({}),
  caBundle: z
    .string()
    .max(65_536)
    .includes('-----BEGIN CERTIFICATE-----', 'expected PEM certificates')
    .optional()
    .describe(
      'Authorities to trust beside the usual ones, and only for the servers and hosts that this spec names.',
    ),
};

export const componentFacts = z.strictObject({
  phase: z.enum(['Pending', 'Starting', 'Ready', 'Suspended', 'Failed']).default('Pending'),
  ready: z.boolean().default(false),
  ...commonStatus,
  next,
  restarts: z.int().optional(),
  startedAt: time.optional(),
  endpoint: z.string().optional().describe('Where it serves, while it is ready.'),
  endpoints: z.array(z.strictObject({ name: z.string(), url: z.string() })).optional(),
  port: z.int().optional().describe('The port last bound. Signed records hold it, so it is bound again.'),
  did: z.string().optional().describe('The account that it acts as.'),
});
export const componentStatus = componentFacts.prefault({});
/** Only an Exposure has an `address`. */
export type ComponentStatus = z.output<typeof componentFacts> & { address?: string };

export type ComponentSpec = z.output<z.ZodObject<typeof componentSpec>>;

/** An object that describes one long-running service. */
export interface Component extends Resource {
  /** One without `serve` has no listener. */
  spec: Omit<ComponentSpec, 'serve'> & Partial<ComponentSpec>;
  status: ComponentStatus;
}

export const componentColumns = {
  Phase: ({ status }: Component) => status.phase,
  Endpoint: ({ status }: Component) => status.endpoint,
  Restarts: ({ status }: Component) => status.restarts ?? 0,
};

export const serviceRef = z
  .union(
    [z.strictObject({ name }), z.strictObject({ url: httpUrl })],
    'expected either a name or an http(s) url',
  )
  .describe('A component in this workspace, by name, or any server, by URL.');
export type ServiceRef = z.output<typeof serviceRef>;
