import { readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { build } from 'rolldown';

const ROOT = join(import.meta.dirname, '../..');

/** The files of the product that the simulation has its own versions of, in sim/swaps/. */
const SWAPS = {
  'src/atproto/keys.ts': 'keys.ts',
  'src/machines/channel.ts': 'channel.ts',
  'src/market/guest-token.ts': 'guest-token.ts',
  'src/requester/secrets-tunnel.ts': 'secrets-tunnel.ts',
  'src/store/object-table.ts': 'object-table.ts',
};

/** Writes the simulation to `file`. Each of `patches` is `{ file, from, to }`, and must apply in exactly one place. */
export async function bundle(file, patches = []) {
  const patched = new Map();
  for (const { file: path, from, to } of patches) {
    const parts = (patched.get(path) ?? readFileSync(join(ROOT, path), 'utf8')).split(from);
    if (parts.length !== 2)
      throw new Error(
        `a patch no longer applies: ${path} has ${parts.length - 1} of ${JSON.stringify(from)}`,
      );
    patched.set(path, parts.join(to));
  }
  const swap = (name) => join(ROOT, 'sim/swaps', name);
  const plugin = {
    name: 'simulation',
    resolveId: {
      filter: { id: /^node:crypto$/ },
      handler: (_, importer) => (importer.startsWith(join(ROOT, 'src/')) ? swap('crypto.ts') : null),
    },
    load: {
      filter: { id: { exclude: /node_modules/ } },
      handler(id) {
        const path = relative(ROOT, id);
        return SWAPS[path] ? `export * from ${JSON.stringify(swap(SWAPS[path]))};` : patched.get(path);
      },
    },
  };
  await build({
    input: join(ROOT, 'sim/run/worker.ts'),
    platform: 'node',
    external: ['libsql', '@number0/iroh', 'bufferutil', 'utf-8-validate', 'cpu-features', /\.node$/],
    plugins: [plugin],
    logLevel: 'silent',
    output: { file, format: 'cjs', codeSplitting: false },
  });
}
