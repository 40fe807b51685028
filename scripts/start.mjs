// `npm start` shows a whole rental. `npm start -- ARGS` is `tender ARGS`.
import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { root } from './setup.mjs';

const args = process.argv.length > 2 ? process.argv.slice(2) : ['run', '--timings', '--', 'uname', '-a'];

// npm runs scripts in the package's folder, but paths in ARGS are the user's.
const options = { cwd: process.env.INIT_CWD, stdio: 'inherit' };
const tender = spawn(process.execPath, [join(root, 'dist/tender.cjs'), ...args], options);
tender.on('exit', (code) => process.exit(code ?? 1));

// The terminal sends Ctrl-C to tender too, which takes a second one as an order to stop waiting for its release.
process.on('SIGINT', () => {});
process.on('SIGTERM', () => tender.kill());
