// The far process of the tunnel's benchmark. It serves one guest through a tunnel, an ingress and bare HTTP/2.
import { once } from 'node:events';
import { createSecureServer } from 'node:http2';
import type { AddressInfo } from 'node:net';
import { type Duplex, duplexPair } from 'node:stream';
import { pino } from 'pino';
import { systemClock } from '../src/host/clock.ts';
import { guardedHttp } from '../src/net/http.ts';
import { type Standing, stayRegistered } from '../src/net/ingress/registrant.ts';
import { listen } from '../src/net/listen.ts';
import { tunnelServer } from '../src/net/tunnel/server.ts';
import { SESSION_WINDOW, sessionOptions } from '../src/net/tunnel/wire.ts';
import {
  BARE_KEY,
  BARE_TLS,
  count,
  dawdle,
  nameOnly,
  PORTS,
  residentMiB,
  SELLER,
  source,
  TRANSFER,
} from './tunnel-ends.ts';

function guest(port: number, stream: Duplex): void {
  if (port === PORTS.slow) dawdle(stream);
  else if (port === PORTS.source) source(TRANSFER).pipe(stream.resume());
  else void count(stream).then((size) => stream.end(String(size)));
}

const { upgrade } = tunnelServer({
  identity: nameOnly(SELLER),
  clock: systemClock,
  log: pino({ level: 'warn' }),
  async connect(_peer, _receipt, port) {
    const [near, far] = duplexPair();
    guest(port, far);
    return near.once('close', () => far.destroy());
  },
});
const listener = await listen({ host: '127.0.0.1', port: 0 });
const site = { fetch: () => new Response(), upgrade };
listener.serve(site);

const exposedUrl = await new Promise<string>((resolve, reject) => {
  const options = {
    url: process.argv[2] ?? '',
    slot: 'bench',
    site,
    identity: nameOnly(SELLER),
    clock: systemClock,
  };
  const onChange = (standing: Standing) =>
    'address' in standing ? resolve(standing.address) : reject(standing.error);
  void stayRegistered(
    { ...options, http: guardedHttp(['127.0.0.1']), onChange },
    new AbortController().signal,
  );
});

const bare = createSecureServer({ ...BARE_TLS, ...sessionOptions, pskCallback: () => BARE_KEY });
bare.on('session', (session) => session.setLocalWindowSize(SESSION_WINDOW));
bare.on('stream', (stream, headers) => {
  stream.respond({ ':status': 200 });
  guest(Number(headers[':path']?.slice(1)), stream);
});
await once(bare.listen(0, '127.0.0.1'), 'listening');

process.on('message', () => process.send?.(residentMiB())).once('disconnect', () => process.exit());
process.send?.({
  url: listener.url,
  exposedUrl,
  bareUrl: `https://127.0.0.1:${(bare.address() as AddressInfo).port}`,
});
