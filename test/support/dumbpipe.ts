// Stands in for dumbpipe's two commands. It is written from their protocol, and shares only the iroh library with Tender.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import iroh from '@number0/iroh';
import { onTestFinished } from 'vitest';

const bytes = (text) => [...Buffer.from(text)];
const ALPN = bytes('DUMBPIPEV0');

async function newEndpoint() {
  const builder = iroh.Endpoint.builder();
  builder.applyMinimal();
  builder.relayMode(iroh.RelayMode.disabled());
  builder.alpns([ALPN]);
  const endpoint = await builder.bind();
  onTestFinished(() => endpoint.close());
  return endpoint;
}

async function forward(socket, { send, recv }) {
  socket.on('error', () => {});
  const up = async () => {
    for await (const chunk of socket.iterator({ destroyOnReturn: false })) await send.writeAll([...chunk]);
    await send.finish();
  };
  const down = async () => {
    for (let chunk; (chunk = await recv.read(8192)).length > 0;) socket.write(Buffer.from(chunk));
    socket.end();
  };
  await Promise.all([up(), down()]).catch(() => socket.destroy());
}

/** `dumbpipe listen-tcp`. Returns the ticket. */
export async function listenTcp(port) {
  const endpoint = await newEndpoint();
  async function answer(incoming) {
    const connection = await (await incoming.accept()).connect();
    const stream = await connection.acceptBi();
    if (Buffer.from(await stream.recv.readExact(5)).toString() !== 'hello') throw new Error('no greeting');
    await forward(connect({ host: '127.0.0.1', port, allowHalfOpen: true }), stream);
    await connection.closed();
  }
  void (async () => {
    for (let incoming; (incoming = await endpoint.acceptNext());) answer(incoming).catch(() => {});
  })();
  return iroh.EndpointTicket.fromAddr(endpoint.addr()).toString();
}

/** `dumbpipe connect-tcp`. Returns the port. */
export async function connectTcp(ticket, greeting = 'hello') {
  const [endpoint, address] = [await newEndpoint(), iroh.EndpointTicket.fromString(ticket).endpointAddr()];
  async function dial(socket) {
    const connection = await endpoint.connect(address, ALPN);
    const stream = await connection.openBi();
    await stream.send.writeAll(bytes(greeting));
    await forward(socket, stream);
    connection.close(0n, []);
  }
  const server = createServer({ allowHalfOpen: true }, (socket) =>
    dial(socket).catch(() => socket.destroy()),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return server.address().port;
}
