import * as z from '../host/zod.ts';
import { serviceRef } from './component.ts';
import { time } from './fields.ts';

export const DELIVERY_MODES = ['xrpc', 'streams', 'both'] as const;
export type Delivery = (typeof DELIVERY_MODES)[number];

const protocol = z.enum(['firehose', 'jetstream', 'jetstream-v2']);
export type StreamProtocol = z.output<typeof protocol>;

export const deliveryFields = {
  delivery: z
    .enum(DELIVERY_MODES)
    .optional()
    .describe('How it exchanges records with peers: by calls, by following streams, or both. Default: xrpc.'),
  streams: z
    .array(z.strictObject({ protocol: protocol.default('firehose'), serverRef: serviceRef }))
    .max(8)
    .optional()
    .describe('What to follow, unless delivery is xrpc. Default: the firehose of each of `relayRefs`.'),
};

const streamStatus = z.strictObject({
  url: z.string(),
  protocol,
  state: z.enum(['Connecting', 'Following', 'Down']),
  since: time,
  lagSeconds: z.int().optional().describe('How far behind its server it is, to the nearest power of two.'),
  message: z.string().optional().describe('Why it is down.'),
});
export type StreamStatus = z.output<typeof streamStatus>;

export const deliveryStatus = { streams: z.array(streamStatus).optional() };

type Spec = { delivery?: Delivery };

/** Whether a party makes and serves the `submit*` calls. */
export const usesCalls = ({ delivery }: Spec): boolean => delivery !== 'streams';
export const usesStreams = ({ delivery = 'xrpc' }: Spec): boolean => delivery !== 'xrpc';
