import { TenderError } from '../host/errors.ts';

const MAX_PAGES = 100;
const MAX_LISTED_BYTES = 32 * 1024 * 1024;

/** Follows a listing to its end. Throws `TooLarge` sooner than return a part of it. */
export async function allPages<Item>(
  what: string,
  fetchPage: (cursor?: string) => Promise<{ items: Item[]; cursor?: string | null }>,
): Promise<Item[]> {
  let all: Item[] = [];
  let cursor: string | undefined;
  for (let pages = 0, size = 0; pages <= MAX_PAGES && size <= MAX_LISTED_BYTES; pages++) {
    const page = await fetchPage(cursor);
    all = all.concat(page.items);
    if (!page.cursor) return all;
    cursor = page.cursor;
    size += JSON.stringify(page.items).length;
  }
  throw new TenderError('TooLarge', `${what} is too long to read`);
}
