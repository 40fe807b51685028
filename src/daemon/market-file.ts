import { readIfThere, writeDurably } from '../host/files.ts';
import * as z from '../host/zod.ts';
import { membership } from '../kinds/membership.ts';
import { PROFILES } from '../kinds/names.ts';
import { placeSettings } from '../kinds/settings.ts';
import { parseVersioned } from './versioned.ts';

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

/** Where the standing is kept. */
export interface StandingRecord {
  readonly current: Standing;
  /** The replica that runs the market's servers and bidders, if that is not this one. */
  readonly elsewhere?: string;
  write(next: Standing): Promise<void> | void;
}

/** A home that has never left its local market has no file. */
export class StandingFile implements StandingRecord {
  readonly #file: string;
  current: Standing;

  constructor(file: string) {
    const text = readIfThere(file);
    this.#file = file;
    this.current = text === undefined ? { version: VERSION, profiles: ['local'] } : parseStanding(text, file);
  }

  write(next: Standing): void {
    writeDurably(this.#file, `${JSON.stringify(next, null, 2)}\n`);
    this.current = next;
  }
}

export function parseStanding(text: string, source: string): Standing {
  return parseVersioned(standing, text, {
    source,
    which: 'says what market this home is in',
    next: 'Restore it from a backup. Without it the home is in its local market, and has to join or log in again.',
  });
}
