import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { pipeline } from 'node:stream/promises';
import type { Api } from '../../client/api.ts';
import type { Machine } from '../../client/machine.ts';
import { codeOf, TenderError } from '../../host/errors.ts';
import { splice } from '../../host/streams.ts';
import { DNS_LABEL_PATTERN } from '../../kinds/names.ts';
import { action, command } from '../command.ts';
import * as offers from '../completion/offers.ts';
import { badInput, report } from '../failure.ts';
import { print } from '../output.ts';
import * as parse from '../parse.ts';
import { reach } from '../reach.ts';

export const proxy = command('proxy', "Connect stdin and stdout, or a local port, to a held machine's port", {
  'Talk to a port, as a ProxyCommand does': 'tender proxy dev 22',
  'Reach a web server in the machine at http://127.0.0.1:8080': 'tender proxy dev 80 --listen 8080',
})
  .argument('<name>', 'a contract, or INFRA/ENTRY')
  .offer(offers.machines)
  .argument('<port>', "a port on the machine's loopback, or the tag of one of its tunnels", portOrTag)
  .option(
    '--listen <port>',
    'serve on this port of 127.0.0.1 until interrupted; 0 picks one',
    parse.whole(0, 65_535),
  )
  .action(action(connect));

async function connect(api: Api, name: string, wanted: number | string, { listen }: { listen?: number }) {
  const machine = await reach(api, name);
  const port = typeof wanted === 'number' ? wanted : portTagged(machine, wanted);
  if (listen !== undefined) return forward(machine, port, listen);
  const stream = await machine.connect(port);
  process.stdin.pipe(stream);
  try {
    await pipeline(stream, process.stdout, { end: false });
  } catch (error) {
    if (codeOf(error) !== 'EPIPE' && codeOf(error) !== 'ECONNRESET') throw error;
  } finally {
    process.stdin.destroy();
    stream.destroy();
  }
}

function portOrTag(text: string): number | string {
  return /[a-z]/.test(text) && DNS_LABEL_PATTERN.test(text) ? text : parse.port(text);
}

function portTagged({ name, contract }: Machine, wanted: string): number {
  const { tunnels = [] } = contract.spec;
  const tunnel = tunnels.find(({ tag }) => tag === wanted);
  if (tunnel) return tunnel.port;
  const tags = tunnels.map(({ tag }) => tag).join(', ');
  throw badInput(
    `"${name}" has no tunnel tagged "${wanted}"`,
    `Give a port number${tags && `, or one of: ${tags}`}.`,
  );
}

async function forward(machine: Machine, port: number, localPort: number): Promise<void> {
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    socket.on('error', () => socket.destroy());
    machine.connect(port).then(
      (stream) => (socket.destroyed ? stream.destroy() : splice(socket, stream)),
      (error: unknown) => socket.destroy() && report(error),
    );
  });
  await once(server.listen(localPort, '127.0.0.1'), 'listening').catch((error: unknown) => {
    const next = 'Pick another with --listen, or 0 for any that is free.';
    throw new TenderError('CannotListen', `cannot listen on port ${localPort}: ${codeOf(error)}`, { next });
  });
  print(`127.0.0.1:${(server.address() as AddressInfo).port}`);
  await once(server, 'close');
}
