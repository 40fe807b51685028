import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { pipeline } from 'node:stream/promises';
import type { Api } from '../../client/api.ts';
import type { Machine } from '../../client/machine.ts';
import { machineNamed } from '../../client/rent.ts';
import { codeOf } from '../../host/errors.ts';
import { splice } from '../../host/streams.ts';
import { action, command } from '../command.ts';
import { report } from '../failure.ts';
import { print } from '../output.ts';
import * as parse from '../parse.ts';

export const proxy = command('proxy', "Connect stdin and stdout, or a local port, to a held machine's port", {
  'Talk to a port, as a ProxyCommand does': 'tender proxy dev 22',
  'Reach a web server in the machine at http://127.0.0.1:8080': 'tender proxy dev 80 --listen 8080',
})
  .argument('<name>', 'the contract')
  .argument('<port>', "a port on the machine's loopback", parse.port)
  .option(
    '--listen <port>',
    'serve on this port of 127.0.0.1 until interrupted; 0 picks one',
    parse.whole(0, 65_535),
  )
  .action(action(connect));

async function connect(api: Api, name: string, port: number, { listen }: { listen?: number }) {
  const machine = await machineNamed(api, name);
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

async function forward(machine: Machine, port: number, localPort: number): Promise<void> {
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    socket.on('error', () => socket.destroy());
    machine.connect(port).then(
      (stream) => (socket.destroyed ? stream.destroy() : splice(socket, stream)),
      (error: unknown) => socket.destroy() && report(error),
    );
  });
  await once(server.listen(localPort, '127.0.0.1'), 'listening');
  print(`127.0.0.1:${(server.address() as AddressInfo).port}`);
  await once(server, 'close');
}
