import { rmSync } from 'node:fs';
import { TenderError } from '../host/errors.ts';
import { readIfThere, writeDurably } from '../host/files.ts';
import type { Home } from '../host/home.ts';
import * as z from '../host/zod.ts';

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
  let stored: unknown;
  try {
    stored = JSON.parse(text);
    const { version: _, ...found } = binding.parse(stored);
    return found;
  } catch {
    if (z.object({ version: z.number().gt(VERSION) }).safeParse(stored).success)
      throw new TenderError('NewerFormat', `${file} is from a newer Tender`, { next: 'Upgrade Tender.' });
    throw new TenderError('Damaged', `${file}, which says where this home's objects are, is damaged`, {
      next: 'Restore it from a backup, or delete it and at once run: tender up --kubeconfig FILE',
    });
  }
}

export function writeBinding(home: Home, next: Binding | undefined): void {
  const file = home.path('store.json');
  if (next) writeDurably(file, `${JSON.stringify({ version: VERSION, ...next }, null, 2)}\n`);
  else rmSync(file, { force: true });
}
