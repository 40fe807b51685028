// Saves the bytecode from which src/cli/launch.ts starts the command. It is that of the functions which the commonest
// commands call, found by running them, since the bytecode of all functions takes longer to load than it saves.
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { promisify } from 'node:util';

const RUN_AND_SAVE = `const { script, bytecodeFile } = require('./dist/tender.cjs');
  process.on('exit', () => fs.writeFileSync(bytecodeFile, script.createCachedData()));`;

/** Serves as both of the daemon's answers to "get": the kinds, and a table. */
const ANSWER = JSON.stringify({
  resources: [{ name: 'bids', kind: 'Bid', shortNames: [] }],
  columnDefinitions: [{ name: 'Name' }],
  rows: [{ cells: ['a'], object: { metadata: {} } }],
});

export async function buildBytecode() {
  const home = mkdtempSync('dist/home-');
  const daemon = createServer((_, response) => response.end(ANSWER));
  try {
    await once(daemon.listen(`${home}/daemon.sock`), 'listening');
    for (const args of [['--help'], ['get', 'bids']])
      await promisify(execFile)(process.execPath, ['-e', RUN_AND_SAVE, '--', ...args], {
        env: { TENDER_HOME: home },
      });
  } catch (error) {
    // Some file systems hold no sockets.
    console.error(
      `The command will start a little slower, since its bytecode was not saved: ${error.message}`,
    );
  } finally {
    daemon.close();
    rmSync(home, { recursive: true });
  }
}
