import { join } from 'node:path';

export const common = {
  platform: 'node',
  external: ['libsql', '@number0/iroh', 'cpu-features', /\.node$/],
  resolve: { alias: { bufferutil: join(import.meta.dirname, '../src/net/bufferutil.ts') } },
};

/** CommonJS, because Node's loader of ES modules adds a third to its start-up. */
export const program = (name, input, output) => ({
  input,
  output: {
    dir: 'dist',
    format: 'cjs',
    entryFileNames: `${name}.cjs`,
    chunkFileNames: `${name}/[name].cjs`,
    ...output,
  },
});
