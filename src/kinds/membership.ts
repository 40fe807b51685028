import * as z from '../host/zod.ts';
import { componentSpec } from './component.ts';
import { did, httpUrl, secretRef } from './fields.ts';

const url = httpUrl.max(2048);

/** A market outside this home, and the account that the home has there. */
export const membership = z.strictObject({
  plcUrl: url,
  pdsUrl: url,
  relayUrls: z.array(url).max(16),
  ingressUrl: url.optional(),
  jetstreamUrl: url.optional(),
  /** Hosts that peers may name although their addresses are not public. */
  allowedHosts: z.array(z.string().max(261)).max(64),
  caBundle: componentSpec.caBundle,
  /** In the vault of the default workspace. */
  accountPath: secretRef.shape.path,
  did,
  handle: z.string().max(253).optional(),
});
export type Membership = z.output<typeof membership>;
