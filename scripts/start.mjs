// `npm start` shows a whole rental. `npm start -- ARGS` is `tender ARGS`.
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { root } from './setup.mjs';

const tender = join(root, 'dist/tender.cjs');
const args = process.argv.length > 2 ? process.argv.slice(2) : ['run', '--timings', '--', 'uname', '-a'];

// npm runs scripts in the package's folder, but paths in ARGS are the user's.
process.chdir(process.env.INIT_CWD ?? '.');
process.argv = [process.execPath, tender, ...args];
createRequire(import.meta.url)(tender);
