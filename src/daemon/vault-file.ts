import { rmSync } from 'node:fs';
import { readIfThere, writeDurably } from '../host/files.ts';
import * as z from '../host/zod.ts';
import { parseVersioned } from './versioned.ts';

const VERSION = 1;

const optional = z.string().optional();
const choice = z.strictObject({
  version: z.literal(VERSION),
  server: z.strictObject({
    url: z.url(),
    mount: z.string(),
    prefix: z.string(),
    namespace: optional,
    caFile: optional,
    tokenFile: optional,
    roleIdFile: optional,
    secretIdFile: optional,
    approleMount: optional,
  }),
  /** Of the vault there, so that an empty or a strange one is not taken for it. */
  id: z.string(),
});
export type VaultChoice = Omit<z.output<typeof choice>, 'version'>;

/** A home that keeps its own secrets has no file. */
export function readVaultChoice(file: string): VaultChoice | undefined {
  const text = readIfThere(file);
  if (text === undefined) return undefined;
  return parseVersioned(choice, text, {
    source: file,
    which: "says where this home's secrets are",
    next: 'Restore it from a backup. Or delete it, and at once give "tender up" the same --vault flags as before.',
  });
}

export function writeVaultChoice(file: string, next: VaultChoice | undefined): void {
  if (next) writeDurably(file, `${JSON.stringify({ version: VERSION, ...next }, null, 2)}\n`);
  else rmSync(file, { force: true });
}
