import { parseJson } from '../atproto/json.ts';
import { TenderError } from '../host/errors.ts';
import * as z from '../host/zod.ts';

export const MANIFEST = 'tender-backup.json';
/** Only the backup of one cluster has this file. */
export const CLUSTER_FILE = 'cluster.json';
export const FORMAT = 1;
/** About 80,000 files. A home has a dozen, and a few more for each workspace and cluster. */
export const MAX_MANIFEST_BYTES = 16 * 2 ** 20;

const manifest = z.strictObject({
  version: z.literal(FORMAT),
  tender: z.string().max(100),
  takenAt: z.iso.datetime(),
  files: z.array(z.strictObject({ path: z.string(), size: z.int().min(0), sha256: z.hash('sha256') })),
});
/** The first file of an archive, which lists all the others. */
export type Manifest = z.output<typeof manifest>;

export function readManifest(text: string): Manifest {
  const stored = parseJson(text);
  const version = z.object({ version: z.number() }).safeParse(stored).data?.version ?? 0;
  if (version > FORMAT) throw newerArchive(`its format is ${version}`);
  const found = manifest.safeParse(stored).data;
  if (!found) throw badArchive(`its ${MANIFEST} is damaged`);
  return found;
}

export function quoted(path: string): string {
  return JSON.stringify(path.slice(0, 200));
}

export function badArchive(why: string): TenderError {
  return new TenderError('InvalidInput', `the backup cannot be restored: ${why}`, {
    next: 'Nothing was changed. Give a file as Tender wrote it: another copy of this one, or an earlier backup.',
  });
}

export function newerArchive(how: string): TenderError {
  return new TenderError('NewerFormat', `the backup was made by a newer Tender (${how})`, {
    next: 'Nothing was changed. Upgrade Tender.',
  });
}
