import * as z from 'zod';
import { TenderError } from '../host/errors.ts';
import { readIfThere, writeDurably } from '../host/files.ts';
import { membership } from '../kinds/membership.ts';
import { PROFILES } from '../kinds/names.ts';
import { placeSettings } from '../kinds/settings.ts';

const VERSION = 1;

/** A place, and the address of this host that its services bind. */
const place = placeSettings.extend({ bind: z.string().optional() });
export type BoundPlace = z.output<typeof place>;

const seat = z.strictObject({ membership, place });
/** How a home takes part in one outside market. */
export type Seat = z.output<typeof seat>;

const standing = z.strictObject({
  version: z.literal(VERSION),
  profiles: z.array(z.enum(PROFILES)).min(1),
  /** The market that was joined last, and the one that this home runs. Each is kept while the home is elsewhere. */
  joined: seat.optional(),
  hosted: seat.optional(),
});
/** Which market a home is in. Its components are made to follow this, so a move is one write. */
export type Standing = z.output<typeof standing>;

/** Undefined in the local market. */
export function seatOf({ profiles, joined, hosted }: Standing): Seat | undefined {
  if (profiles.includes('local')) return undefined;
  return profiles.includes('network') ? hosted : joined;
}

/** A home that has never left its local market has no file. */
export function readStanding(file: string): Standing {
  const text = readIfThere(file);
  if (text === undefined) return { version: VERSION, profiles: ['local'] };
  const stored = parseJson(text);
  const result = standing.safeParse(stored);
  if (result.success) return result.data;
  if (z.object({ version: z.number().gt(VERSION) }).safeParse(stored).success)
    throw new TenderError('NewerFormat', `${file} is from a newer Tender`, { next: 'Upgrade Tender.' });
  throw new TenderError('Damaged', `${file}, which says what market this home is in, is damaged`, {
    next: 'Restore it from a backup. Without it the home is in its local market, and has to join or log in again.',
  });
}

export function writeStanding(file: string, next: Standing): void {
  writeDurably(file, `${JSON.stringify(next, null, 2)}\n`);
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
