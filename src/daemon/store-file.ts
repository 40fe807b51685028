import { rmSync } from 'node:fs';
import { readIfThere, writeDurably } from '../host/files.ts';
import type { Home } from '../host/home.ts';
import * as z from '../host/zod.ts';
import { parseVersioned } from './versioned.ts';

const VERSION = 1;

const binding = z.strictObject({
  version: z.literal(VERSION),
  kubeconfig: z.string().min(1),
  context: z.string().optional(),
  /** Tells this server's objects from any other's, whatever the kubeconfig comes to say. */
  installation: z.string(),
});
/** The API server that holds a home's objects. A home on the embedded store has no such file. */
export type Binding = Omit<z.output<typeof binding>, 'version'>;

export function readBinding(home: Home): Binding | undefined {
  const file = home.path('store.json');
  const text = readIfThere(file);
  if (text === undefined) return undefined;
  const { version: _, ...found } = parseVersioned(binding, text, {
    source: file,
    which: "says where this home's objects are",
    next: 'Restore it from a backup, or delete it and at once run: tender up --kubeconfig FILE',
  });
  return found;
}

export function writeBinding(home: Home, next: Binding | undefined): void {
  const file = home.path('store.json');
  if (next) writeDurably(file, `${JSON.stringify({ version: VERSION, ...next }, null, 2)}\n`);
  else rmSync(file, { force: true });
}
