import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { connectTcp, join, listenTcp } from './connections.ts';

const DNS_PORT = 53;
const QUERY_TIMEOUT_MS = 10_000;

/** Answers DNS at `address`, one of the guest's own, by passing each query to `upstream`. */
export async function forwardDns(address: string, upstream: string): Promise<void> {
  const server = createSocket({ type: 'udp4', reuseAddr: true }, (query, asker) => {
    const asking = createSocket('udp4', (answer) => server.send(answer, asker.port, asker.address));
    asking.on('error', () => {}).send(query, DNS_PORT, upstream);
    const timer = setTimeout(() => asking.close(), QUERY_TIMEOUT_MS);
    asking.once('message', () => {
      clearTimeout(timer);
      asking.close();
    });
  });
  await once(server.bind(DNS_PORT, address), 'listening');
  await listenTcp(address, DNS_PORT, (asker) =>
    connectTcp(upstream, DNS_PORT).then(
      (answerer) => join(asker, answerer),
      () => asker.destroy(),
    ),
  );
}
