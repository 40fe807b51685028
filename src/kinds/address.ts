// HTTP addresses on a gateway: what an object declares, and what a caller asks for and is shown.
import * as z from '../host/zod.ts';
import { dnsLabel, port } from './fields.ts';

const MAX_EXPOSED = 16;

function exposeList<Item extends z.ZodType>(item: Item, what: string) {
  return z
    .array(item)
    .max(MAX_EXPOSED)
    .optional()
    .describe(`${what} that get an HTTP address on the gateway.`);
}

export const exposedPorts = exposeList(z.strictObject({ port }), 'Ports of the machine');

export const exposedEntries = exposeList(z.strictObject({ contract: dnsLabel, port }), 'Ports of entries');

export const exposedServices = exposeList(
  z.strictObject({
    service: dnsLabel,
    namespace: dnsLabel.optional().describe('Default: `default`.'),
    port,
  }),
  'Ports of Services',
);

export const exposed = z.strictObject({
  /** A contract's name, `INFRA/ENTRY`, or `cluster/NAME`. */
  target: z.string().min(1).max(320),
  /** `NAME` or `NAME.NAMESPACE`. It is what makes the target a cluster. */
  service: z.string().min(1).max(127).optional(),
  port,
});
export type Exposed = z.output<typeof exposed>;

export interface Address extends Exposed {
  /** Absent while no gateway serves it. */
  url?: string;
}
