import { cpSync, mkdtempSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'rolldown';
import { common, program } from '../scripts/bundle-options.mjs';
import { packageFile } from '../src/host/package.ts';

/** A copy of the package whose daemon differs in one file: its guests cost nothing. Resolves to its command. */
export async function hollowPackage(dir: string): Promise<string> {
  const root = mkdtempSync(join(dir, 'hollow-'));
  for (const path of ['package.json', 'dist'])
    cpSync(packageFile(path), join(root, path), { recursive: true });
  symlinkSync(packageFile('node_modules'), join(root, 'node_modules'));
  const swap = (id: string) =>
    id.endsWith('/namespace/driver.ts') ? packageFile('bench/hollow-driver.ts') : undefined;
  await build({
    ...common,
    ...program('daemon', packageFile('src/daemon/main.ts'), { dir: join(root, 'dist') }),
    plugins: [{ name: 'hollow', resolveId: swap }],
  });
  return join(root, 'dist/tender.cjs');
}
