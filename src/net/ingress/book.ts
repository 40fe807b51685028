import { TenderError } from '../../host/errors.ts';
import { readIfThere, writeDurably } from '../../host/files.ts';
import * as z from '../../host/zod.ts';

const VERSION = 1;

const Entry = z.object({
  did: z.string(),
  slot: z.string(),
  port: z.int().min(1).max(65_535).optional(),
  /** When it was last connected, in milliseconds. */
  seenAt: z.number(),
});
export type Entry = z.output<typeof Entry>;

/** Who has which address. Signed records hold those, so a file that cannot be read is never taken for an empty one. */
export function readBook(file: string): Entry[] {
  const text = readIfThere(file);
  if (text === undefined) return [];
  const { version, entries } = Object(parse(text)) as Record<string, unknown>;
  if (typeof version === 'number' && version > VERSION) {
    throw new TenderError('NewerFormat', `${file} was written by a newer Tender (format ${version})`, {
      next: 'Upgrade Tender, or point TENDER_HOME at another folder.',
    });
  }
  const book = z.array(Entry).safeParse(entries).data;
  if (book && version === VERSION) return book;
  throw new TenderError('DamagedRegistrations', `${file} is damaged`, {
    next: 'Restore it from a backup. If you delete it, parties get new ports, and machines rented before cannot be reached.',
  });
}

export function writeBook(file: string, entries: Entry[]): void {
  writeDurably(file, `${JSON.stringify({ version: VERSION, entries }, undefined, 2)}\n`);
}

function parse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
