// What listens in each network namespace of internet.ts, on all of its addresses, until stdin closes.
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { createServer as createTcpServer } from 'node:net';
import { join } from 'node:path';
import { createSecureContext } from 'node:tls';

const { files, names, resolver } = JSON.parse(process.argv[2]);

/** `/` says which address was called, a PUT counts its body, and any other path is a file. */
async function serve(request, response) {
  const { pathname } = new URL(request.url, 'http://any');
  if (request.method === 'PUT') return response.end(String(Buffer.concat(await request.toArray()).length));
  if (pathname === '/') return response.end(`reached ${request.socket.localAddress}`);
  const content = await readFile(join(files, pathname)).catch(() => undefined);
  if (pathname.includes('/manifests/'))
    response.setHeader('content-type', 'application/vnd.oci.image.manifest.v1+json');
  response.writeHead(content ? 200 : 404, { 'content-length': content?.length ?? 0 }).end(content);
}

/** HTTPS works once a test has put a key and its certificate among the files. */
function SNICallback(_name, done) {
  readFile(join(files, 'tls.pem')).then(
    (pem) => done(null, createSecureContext({ key: pem, cert: pem })),
    done,
  );
}

function answer(query) {
  const labels = [];
  let at = 12;
  for (; query[at] > 0; at += query[at] + 1)
    labels.push(query.toString('latin1', at + 1, at + 1 + query[at]));
  const address = names[labels.join('.').toLowerCase()];
  const found = address && query.readUInt16BE(at + 1) === 1;
  const header = [query[0], query[1], 0x81, address ? 0x80 : 0x83, 0, 1, 0, found ? 1 : 0, 0, 0, 0, 0];
  const record = found ? [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, ...address.split('.').map(Number)] : [];
  return Buffer.from([...header, ...query.subarray(12, at + 5), ...record]);
}

function answerOverTcp(socket) {
  socket.on('error', () => {});
  socket.on('data', (query) => {
    const reply = answer(query.subarray(2));
    socket.write(Buffer.from([reply.length >> 8, reply.length & 255, ...reply]));
  });
}

const udp = createSocket('udp4').on('message', (query, { port, address }) =>
  udp.send(answer(query), port, address),
);
const listeners = [
  createServer(serve).listen(80, '0.0.0.0'),
  createTlsServer({ SNICallback }, serve).listen(443, '0.0.0.0'),
  createTcpServer(answerOverTcp).listen(53, resolver),
  udp.bind(53, resolver),
];
await Promise.all(listeners.map((listener) => once(listener, 'listening')));
console.log('listening');
process.stdin.resume().on('end', () => process.exit());
