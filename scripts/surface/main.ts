// Compares the public surface with the released one, and fails on a break. With --record it then adds what is new.
import { readFileSync, writeFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { program } from '../../src/cli/program.ts';
import { packageFile } from '../../src/host/package.ts';
import { commandEntries } from './commands.ts';
import { breaksBetween } from './compare.ts';
import { crdEntries } from './crds.ts';
import { libraryEntries } from './library.ts';
import { routeEntries } from './routes.ts';
import { settingEntries } from './settings.ts';
import { formatSnapshot, parseSnapshot } from './snapshot.ts';

const { values } = parseArgs({
  options: {
    record: { type: 'boolean' },
    file: { type: 'string', default: packageFile('test/surface.txt') },
  },
});

const current = formatSnapshot([
  ...(await routeEntries()),
  ...libraryEntries(packageFile('dist/types/client/index.d.ts')),
  ...commandEntries(program),
  ...settingEntries(),
  ...crdEntries(),
]);
const released = readFileSync(values.file, 'utf8');
const breaks = breaksBetween(parseSnapshot(released), parseSnapshot(current));

if (breaks.length > 0) {
  console.error(['These would break programs that use a release:', ...breaks].join('\n  '));
  console.error('Nothing was recorded. Keep the old beside the new: see docs/compatibility.md.');
  process.exitCode = 1;
} else if (values.record) writeFileSync(values.file, current);
else if (current !== released)
  console.log('The surface has grown. To record it: npm run surface -- --record');
