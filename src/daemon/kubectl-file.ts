import { readIfThere, writeDurably } from '../host/files.ts';
import * as z from '../host/zod.ts';
import { time } from '../kinds/fields.ts';
import { parseVersioned } from './versioned.ts';

const VERSION = 1;

const access = z.strictObject({
  version: z.literal(VERSION),
  port: z.int().min(1).max(65_535).optional(),
  grants: z.array(z.strictObject({ id: z.string(), issuedAt: time, expiresAt: time, tokenHash: z.string() })),
});
/** Where kubectl is served, and to whom. */
export type KubectlAccess = z.output<typeof access>;

export function readAccess(file: string): KubectlAccess {
  const text = readIfThere(file);
  if (text === undefined) return { version: VERSION, grants: [] };
  return parseVersioned(access, text, {
    source: file,
    which: 'lists the kubeconfigs',
    next: 'Restore it from a backup, or remove it, which revokes them all.',
  });
}

export function writeAccess(file: string, next: KubectlAccess): void {
  writeDurably(file, `${JSON.stringify(next, null, 2)}\n`);
}
