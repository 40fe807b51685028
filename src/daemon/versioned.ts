import { parseJson } from '../atproto/json.ts';
import { TenderError } from '../host/errors.ts';
import * as z from '../host/zod.ts';

/** Parses a stored document. One from a newer Tender is told from a damaged one, since the cure differs. */
export function parseVersioned<T>(
  schema: z.ZodType<T> & { shape: { version: z.ZodLiteral<number> } },
  text: string,
  { source, which, next }: { source: string; which: string; next: string },
): T {
  const stored = parseJson(text);
  const result = schema.safeParse(stored);
  if (result.success) return result.data;
  if (z.object({ version: z.number().gt(schema.shape.version.value) }).safeParse(stored).success)
    throw new TenderError('NewerFormat', `${source} is from a newer Tender`, { next: 'Upgrade Tender.' });
  throw new TenderError('Damaged', `${source}, which ${which}, is damaged`, { next });
}
