import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { parseJson } from '../../atproto/json.ts';
import { TenderError } from '../../host/errors.ts';
import { readIfThere, writeDurably } from '../../host/files.ts';
import * as z from '../../host/zod.ts';
import { dnsLabel } from '../../kinds/fields.ts';

const identity = z.strictObject({ version: z.literal(1), name: dnsLabel });

/** The name goes with the home and not with the host, since what is tied to it is in the home. */
export function replicaName(file: string): string {
  const text = readIfThere(file);
  if (text === undefined) {
    const host =
      hostname()
        .toLowerCase()
        .match(/[a-z0-9]+/g)
        ?.join('-')
        .slice(0, 40) ?? 'host';
    const name = `${host}-${randomBytes(3).toString('hex')}`;
    writeDurably(file, `${JSON.stringify({ version: 1, name })}\n`);
    return name;
  }
  const { data } = identity.safeParse(parseJson(text));
  if (data) return data.name;
  throw new TenderError('Damaged', `${file}, which names this replica, is damaged or from a newer Tender`, {
    next: 'Upgrade Tender, or restore the file from a backup.',
  });
}
