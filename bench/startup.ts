// How long the command takes when it has next to nothing to do.
import { join } from 'node:path';
import { withHome } from './home.ts';
import { type Figure, medians, run } from './measure.ts';

const ROUNDS = 41;

/** The least that any client of the daemon does. */
const ONE_REQUEST = `require('node:http').get({ socketPath: process.argv[1], path: '/apis' }, (reply) => reply.pipe(process.stdout))`;

export function startup(dir: string): Promise<Figure[]> {
  return withHome(dir, async ({ home, tender }) => {
    await tender('run --hold --name dev');
    const timeOf = (line: string) => async () => (await tender(line)).ms;
    const { node, request, help, get, completion } = await medians(ROUNDS, {
      node: async () => (await run([process.execPath, '-e', '0'])).ms,
      request: async () => (await run([process.execPath, '-e', ONE_REQUEST, join(home, 'daemon.sock')])).ms,
      help: timeOf('--help'),
      get: timeOf('get contracts'),
      completion: timeOf('__complete -- ssh d'),
    });
    const floor = { value: node, of: 'node -e 0' };
    return [
      { what: 'tender --help', value: help, unit: 'ms', floor, target: 2 * node },
      { what: 'tender get contracts', value: get, unit: 'ms', floor, target: 2 * node },
      { what: 'one request with node:http, and no more', value: request, unit: 'ms', floor },
      { what: "completing a machine's name", value: completion, unit: 'ms', floor },
    ];
  });
}
