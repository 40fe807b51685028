import { execFile, execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { TenderError } from '../host/errors.ts';
import { packageFile } from '../host/package.ts';

/** What a guest needs from the host to run its agent. */
export interface Agent {
  /** The contents of one folder, in which Node is to run `start.cjs`. */
  files: { 'start.cjs': string; 'guest.js': string; 'guest.cache': Buffer };
  node: string;
  /** The shared libraries of a Node that brings its own, as conda's does, by the name it loads them under. */
  libraries: { name: string; path: string }[];
}

/** V8 ignores a cache that is empty or does not fit, and compiles as usual. */
const START = `const read = (name, as) => require('fs').readFileSync(__dirname + '/' + name, as);
const options = { filename: 'guest.js', cachedData: read('guest.cache') };
new (require('vm').Script)(read('guest.js', 'utf8'), options).runInThisContext()(require, exports, module);`;

/** Compiles every function, not just the outermost. The flag is put back because a cache records the flags. */
const COMPILE = `v8.setFlagsFromString('--no-lazy');
const script = new vm.Script(fs.readFileSync(0, 'utf8'));
v8.setFlagsFromString('--lazy');
process.stdout.write(script.createCachedData());`;

let agent: Agent | undefined;

/** Read once, so that a running daemon keeps starting the agent that it was built with, even during an upgrade. */
export function loadAgent(): Agent {
  if (agent) return agent;
  const source = `(function (require, exports, module) {${readBundle()}\n})`;
  const files = { 'start.cjs': START, 'guest.js': source, 'guest.cache': Buffer.alloc(0) };
  agent = { files, node: process.execPath, libraries: ownLibraries(process.execPath) };
  compileInBackground(agent);
  return agent;
}

/** Spares later guests the parsing of ssh2. A cache fits only the Node that made it, so the build cannot ship one. */
function compileInBackground({ node, files }: Agent): void {
  const options = { cwd: '/', env: {}, encoding: 'buffer', maxBuffer: Infinity } as const;
  const compiler = execFile(node, ['-e', COMPILE], options, (error, cache) => {
    if (!error) files['guest.cache'] = cache;
  });
  compiler.stdin?.on('error', () => {}).end(files['guest.js']);
}

function readBundle(): string {
  const path = packageFile('dist/guest.cjs');
  try {
    return readFileSync(path, 'utf8');
  } catch (cause) {
    throw new TenderError('AgentMissing', `cannot read the guest agent at ${path}`, {
      next: 'Install Tender again or, in a checkout, run `npm run build`.',
      cause,
    });
  }
}

function ownLibraries(node: string): Agent['libraries'] {
  if (node.startsWith('/usr/bin/')) return [];
  // This variable makes glibc's loader list them and exit. Under another libc, Node just prints its version.
  const env = { LD_TRACE_LOADED_OBJECTS: '1', LD_LIBRARY_PATH: process.env.LD_LIBRARY_PATH };
  const listing = execFileSync(node, ['--version'], { env, encoding: 'utf8' });
  return [...listing.matchAll(/^\s*([^\s/]+) => (\/.*) \(0x/gm)]
    .map(([, name = '', path = '']) => ({ name, path }))
    .filter(({ path }) => !/^(\/usr)?\/lib/.test(path));
}
