import type { Socket } from 'node:net';
import ssh2, { type Algorithms, type Connection, type ServerConfig } from 'ssh2';
import type { Instance } from '../../components/service.ts';
import type { Runtime } from '../../control/runtime.ts';
import { delay, SECOND } from '../../host/clock.ts';
import { TenderError } from '../../host/errors.ts';
import { fingerprintOf } from '../../host/ssh-key.ts';
import { SshServer } from '../../kinds/ssh-server.ts';
import type { Secrets } from '../../vault/vault.ts';
import { authenticate } from './authenticate.ts';
import { Claims } from './claims.ts';
import type { Shared } from './context.ts';
import { Door, type Pass } from './door.ts';
import { hostKeyOf } from './host-key.ts';
import { Machines } from './machines.ts';
import { serveVisit } from './visit.ts';
import { enforceWindows, pace, sendFarewell } from './wire.ts';
import { lineOf } from './words.ts';

const ALGORITHMS: Algorithms = {
  kex: ['curve25519-sha256', 'curve25519-sha256@libssh.org', 'ecdh-sha2-nistp256'],
  serverHostKey: [
    'ssh-ed25519',
    'ecdsa-sha2-nistp256',
    'ecdsa-sha2-nistp384',
    'ecdsa-sha2-nistp521',
    'rsa-sha2-512',
    'rsa-sha2-256',
  ],
  // Not ChaCha20, which ssh2 does partly in slow WebAssembly, and which clients would prefer.
  cipher: ['aes128-gcm@openssh.com', 'aes256-gcm@openssh.com', 'aes128-ctr', 'aes256-ctr'],
  hmac: ['hmac-sha2-256-etm@openssh.com', 'hmac-sha2-256'],
  compress: ['none'],
};

export interface SshServerOptions {
  object: SshServer;
  runtime: Runtime;
  secrets: Secrets;
  gateway: Shared['gateway'];
}

export async function startSshServer({
  object,
  runtime,
  secrets,
  gateway,
}: SshServerOptions): Promise<Instance> {
  const { spec, metadata } = object;
  const hostKey = await hostKeyOf(secrets, object);
  const machines = new Machines(runtime, object);
  await machines.start();
  const shared = { runtime, spec, gateway, machines, claims: new Claims(runtime.clock) };
  const door = new Door(runtime.clock, spec);
  const config = {
    hostKeys: [{ key: hostKey }],
    algorithms: ALGORITHMS,
    ident: 'Tender',
    keepaliveInterval: spec.keepaliveSeconds * SECOND,
    keepaliveCountMax: 3,
  };
  const status: Instance['status'] & Pick<SshServer['status'], 'fingerprint'> = {
    fingerprint: fingerprintOf(hostKey.getPublicSSH()),
  };

  return {
    status,
    accept(socket) {
      const pass = door.enter(socket.remoteAddress ?? '');
      // A line before the version is allowed, and `ssh -v` shows it.
      if (typeof pass === 'string') socket.end(`${lineOf(pass)}\r\n`, () => socket.destroy());
      else serveSocket(socket, pass, config, shared);
    },
    async stop() {
      // With no object, no later start would release the kept machines.
      const forGood = await runtime.store.get(SshServer, metadata).then(
        (stored) => !stored,
        () => false,
      );
      await machines.stop({ forGood });
    },
  };
}

function serveSocket(socket: Socket, pass: Pass, config: ServerConfig, shared: Shared): void {
  const { clock, log } = shared.runtime;
  const closing = new AbortController();
  const closed = closing.signal;
  let client: Connection | undefined;

  function hangUp(why: string): void {
    if (client && socket.writable) sendFarewell(client, lineOf(why));
    socket.end();
    // A client that is dead never closes its own side.
    void delay(clock, SECOND, closed).then(() => socket.destroy());
  }

  const { authTimeoutSeconds } = shared.spec;
  const cancelTimeout = clock.after(authTimeoutSeconds * SECOND, () =>
    hangUp(`no login came within ${authTimeoutSeconds} s`),
  );
  socket.once('close', () => {
    cancelTimeout();
    pass.leave();
    closing.abort();
  });

  function greet(greeted: Connection): void {
    client = greeted.on('error', () => socket.destroy());
    enforceWindows(greeted, socket);
    pace(socket, greeted, socket);
    authenticate(greeted, shared, {
      hangUp,
      admit(login) {
        if (!socket.writable) throw new TenderError('ConnectionLost', 'the client has gone');
        const { member, fingerprint } = login;
        pass.loggedIn(member.did);
        cancelTimeout();
        log.info({ did: member.did, fingerprint, address: socket.remoteAddress }, 'ssh login');
        serveVisit(shared, login, { client: greeted, socket, closed, hangUp });
      },
    });
  }

  // A server for each socket, since ssh2 does not say which socket a client came from.
  new ssh2.Server(config, greet).injectSocket(socket);
}
