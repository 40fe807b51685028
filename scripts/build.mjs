// Bundles each program. Node starts a bundle several times faster than a tree of modules, and
// users install no dependency's install script.
import { build } from 'rolldown';

const common = { platform: 'node', external: ['libsql', 'cpu-features', /\.node$/] };

// A guest sees this one file and nothing else of the package.
await build({
  ...common,
  input: 'src/machines/guest/main.ts',
  output: { file: 'dist/guest.cjs', format: 'cjs', codeSplitting: false },
});
