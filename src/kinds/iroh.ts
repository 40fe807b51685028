import * as z from '../host/zod.ts';
import { httpUrl } from './fields.ts';
import type { IROH_MODES } from './names.ts';

export const relayUrls = z.array(httpUrl).max(8);

export const irohSettings = z
  .strictObject({
    relays: z
      .union([z.literal('Default'), relayUrls], 'expected Default, or a list of http(s) URLs')
      .optional()
      .describe(
        "Relays for peers behind NAT. Default means those of iroh's makers. With none, no peer's is used.",
      ),
    discovery: z
      .boolean()
      .optional()
      .describe("Publish and look up addresses at the name service of iroh's makers."),
  })
  .describe('Speak iroh, as peers of other implementations do. `{}` turns it on, with direct paths only.');
export type IrohSettings = z.output<typeof irohSettings>;

/** What the setting `iroh` of a profile stands for. */
export function irohFor(mode: (typeof IROH_MODES)[number] | string[] = 'none'): IrohSettings | undefined {
  if (mode === 'none') return undefined;
  if (mode === 'public') return { relays: 'Default', discovery: true };
  return { relays: mode === 'direct' ? [] : mode, discovery: false };
}

export const TO_TURN_ON_IROH = 'Turn it on with: tender up --iroh public (in a Requester, spec.iroh)';
