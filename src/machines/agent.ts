import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { TenderError } from '../host/errors.ts';
import { packageFile } from '../host/package.ts';

/** What a guest needs from the host to run its agent. */
export interface Agent {
  bundle: Buffer;
  node: string;
  /** The shared libraries of a Node that brings its own, as conda's does, by the name it loads them under. */
  libraries: { name: string; path: string }[];
}

let agent: Agent | undefined;

/** Read once, so that a running daemon keeps starting the agent that it was built with, even during an upgrade. */
export function loadAgent(): Agent {
  return (agent ??= {
    bundle: readBundle(),
    node: process.execPath,
    libraries: ownLibraries(process.execPath),
  });
}

function readBundle(): Buffer {
  const path = packageFile('dist/guest.cjs');
  try {
    return readFileSync(path);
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
