import type { StoredRecord } from '../atproto/records.ts';
import { hasReason, TenderError } from '../host/errors.ts';
import * as z from '../host/zod.ts';
import { Links } from './audit-links.ts';
import { checkSignature, type KeyBindings } from './key-bindings.ts';
import { NSID } from './nsid.ts';
import { matchesCid } from './record-hash.ts';
import { collectionOf, invalid } from './refs.ts';
import { checkShape, isCollection, isSigned } from './shapes.ts';

export interface AuditLine {
  uri: string;
  ok: boolean;
  /** What held, such as `signature` or `receipt binding`. */
  checked: string[];
  problem?: string;
}

export interface AuditReport {
  ok: boolean;
  /** One for each record, in the order given. */
  records: AuditLine[];
  /** What is wrong with the chain as a whole. */
  problems: string[];
}

const STEPS = ['rfp', 'bid', 'accept', 'receipt'] as const;

const Entry = z.object({
  // It is printed before it is known to be a URI.
  uri: z.string().regex(/^[!-~]+$/),
  cid: z.string(),
  value: z.custom<Record<string, unknown>>(
    (value) => typeof value === 'object' && value && !Array.isArray(value),
  ),
});

/**
 * Checks a JSON array of `{ uri, cid, value }`. With `bindings`, it must be a whole contract, signed by its
 * authors' keys. Without, nothing is looked up, so the report cannot say whose keys they are.
 * Throws `InvalidInput` for anything but such an array, and whatever a failed lookup throws.
 */
export async function auditChain(
  input: unknown,
  { bindings }: { bindings?: KeyBindings } = {},
): Promise<AuditReport> {
  const entries = parseEntries(input).map((record) => {
    const line: AuditLine = { uri: record.uri, ok: true, checked: [] };
    return { record, line };
  });
  for (const { record, line } of entries) await note(line, () => checkAlone(record, bindings, line.checked));

  const sound = entries.filter(({ line }) => line.ok);
  const soundRecords = sound.map(({ record }) => record);
  const links = new Links(soundRecords, bindings !== undefined);
  for (const { record, line } of sound)
    await note(line, async () => void line.checked.push(...links.check(record)));

  const absent = STEPS.filter((step) => !soundRecords.some((record) => collectionOf(record) === NSID[step]));
  const problems =
    entries.length === 0
      ? ['there are no records']
      : bindings
        ? absent.map((step) => `there is no valid ${step}`)
        : [];
  const records = entries.map(({ line }) => line);
  return { ok: problems.length === 0 && records.every(({ ok }) => ok), records, problems };
}

async function checkAlone(
  record: StoredRecord,
  bindings: KeyBindings | undefined,
  checked: string[],
): Promise<void> {
  const collection = collectionOf(record);
  if (!matchesCid(record)) throw invalid(record, 'does not match its CID');
  checked.push('CID');
  // Such a record, a policy for one, stands on the ref that pins it.
  if (!isCollection(collection)) return;
  checkShape(collection, record);
  checked.push('shape');
  if (!isSigned(collection)) return;
  await checkSignature(record, bindings);
  checked.push('signature', ...(bindings ? ['key binding'] : []));
}

async function note(line: AuditLine, check: () => Promise<void>): Promise<void> {
  try {
    await check();
  } catch (error) {
    if (!hasReason(error, 'InvalidRecord', 'UnknownIdentity')) throw error;
    line.ok = false;
    line.problem = error.message.replace(`${line.uri} `, '');
  }
}

function parseEntries(input: unknown): StoredRecord[] {
  const result = z.array(Entry).safeParse(input);
  if (result.success) return result.data;
  const [index, field] = result.error.issues[0]?.path.map(String) ?? [];
  const fault = field ? `has no valid "${field}"` : 'is not an object';
  throw new TenderError(
    'InvalidInput',
    index ? `the record at index ${index} ${fault}` : 'the records are not an array',
    {
      next: 'Give a JSON array of {"uri", "cid", "value"} objects.',
    },
  );
}
