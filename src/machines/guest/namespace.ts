// The agent of a namespace guest. Its init must reap orphans, which Node cannot do,
// and give it a listening socket as descriptor 3. Each connection to that socket is a channel from the host.
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { dirname } from 'node:path';
import { shellWords } from '../../host/shell.ts';
import { startAgent } from './agent.ts';
import { hostKey } from './host-key.ts';
import { routes } from './routes.ts';

/** A Node that brings its own libraries finds them by a variable which other programs must not get. */
function installTool(): void {
  const libraries = `LD_LIBRARY_PATH=${process.env.LD_LIBRARY_PATH ?? ''}`;
  const command = shellWords('env', libraries, ...process.argv.slice(0, 2));
  writeFileSync(`${dirname(process.execPath)}/tender-guest`, `#!/bin/sh\nexec ${command} "$@"\n`, {
    mode: 0o755,
  });
}

installTool();
const route = routes({ hostKey, load: async () => (await import('./ssh/server.ts')).serveSsh });
createServer(startAgent(route)).listen({ fd: 3 });
