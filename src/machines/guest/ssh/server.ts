import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import ssh2, { type Connection, type ServerChannel } from 'ssh2';
import { MINUTE } from '../../../host/clock.ts';
import { connectTcp, join } from '../connections.ts';
import { hostKey } from '../host-key.ts';
import { isAuthorized } from './authorized-keys.ts';
import { Conduit } from './conduit.ts';
import { preparePipes } from './pipes.ts';
import { serveRemoteForwards } from './remote-forwards.ts';
import { serveSession } from './session.ts';

const LOGIN_DEADLINE = 2 * MINUTE;
const MAX_REFUSALS = 20;

// A client that is suspended keeps its session, and an idle guest sets no timers.
ssh2.Server.KEEPALIVE_CLIENT_INTERVAL = 0;

const server = new ssh2.Server(
  {
    hostKeys: [hostKey().privateKey],
    algorithms: {
      kex: ['curve25519-sha256', 'curve25519-sha256@libssh.org', 'ecdh-sha2-nistp256'],
      // Not ChaCha20: the build leaves out its WebAssembly, which is slow to load and to run.
      cipher: ['aes128-gcm@openssh.com', 'aes256-gcm@openssh.com', 'aes128-ctr', 'aes256-ctr'],
      hmac: ['hmac-sha2-256-etm@openssh.com', 'hmac-sha2-256'],
      compress: ['none'],
    },
  },
  serveClient,
);
preparePipes();

export function serveSsh(stream: Duplex): void {
  // ssh2 leaves its own half open, and would then never tell the sessions that the client has gone.
  stream.once('end', () => stream.end());
  server.injectSocket(stream as Socket);
}

function serveClient(client: Connection): void {
  const conduits = new Set<Duplex>();
  const deadline = setTimeout(() => client.end(), LOGIN_DEADLINE);
  let refusals = 0;
  let gone = false;

  function wrap(channel: ServerChannel): Conduit {
    const conduit = new Conduit(channel);
    conduits.add(conduit.once('close', () => conduits.delete(conduit)));
    return conduit;
  }

  preparePipes();
  client.on('error', () => client.end());
  client.on('ready', () => clearTimeout(deadline));
  client.on('close', () => {
    gone = true;
    clearTimeout(deadline);
    for (const conduit of conduits) conduit.destroy();
  });
  client.on('authentication', async (attempt) => {
    if (await isAuthorized(attempt)) attempt.accept();
    else if (++refusals < MAX_REFUSALS) attempt.reject(['publickey']);
    else client.end();
  });
  client.on('session', (accept) => serveSession(accept(), wrap));
  serveRemoteForwards(client, wrap);
  client.on('tcpip', (accept, reject, { destIP, destPort }) => {
    connectTcp(destIP, destPort).then((socket) => {
      if (gone) socket.destroy();
      else join(wrap(accept()), socket);
    }, reject);
  });
}
