import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { connect as connectHttp2 } from 'node:http2';
import { connect as connectTcp, createServer } from 'node:net';
import { PassThrough } from 'node:stream';
import { buffer, text } from 'node:stream/consumers';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { WebSocketServer } from 'ws';
import { FakeClock } from '../../../test/support/clock.ts';
import { log } from '../../../test/support/log.ts';
import { loopbackHttp } from '../../../test/support/network.ts';
import { SECOND } from '../../host/clock.ts';
import { TenderError } from '../../host/errors.ts';
import { splice } from '../../host/streams.ts';
import { listen } from '../listen.ts';
import { TunnelClient } from './client.ts';
import { MAX_STRANGERS } from './links.ts';
import { tunnelServer } from './server.ts';
import { encrypt } from './tls.ts';
import { HELLO, MAX_STREAMS, OPEN, pack, unpack } from './wire.ts';

const [RENTER, SELLER] = ['did:example:renter', 'did:example:seller'];
const RECEIPT = 'at://did:example:seller/receipt/1';
const MiB = 1024 * 1024;

/** A proof is the statement itself. Nobody in these tests forges one: they only pass them on. */
const identity = (did) => ({
  did,
  prove: async (challenge) => ({ did, ...challenge }),
  async verify(peer, challenge, proof) {
    if (JSON.stringify(proof) === JSON.stringify({ did: peer, ...challenge })) return;
    throw new TenderError('Unauthenticated', `not ${peer}`);
  },
});

async function startSite(upgrade, port = 0) {
  const listener = await listen({ host: '127.0.0.1', port });
  listener.serve({ fetch: () => new Response(), upgrade });
  onTestFinished(() => listener.close());
  return listener;
}

async function startServer(open = () => new PassThrough(), port = 0) {
  const clock = new FakeClock();
  const connect = vi.fn(async (...args) => open(...args));
  const server = tunnelServer({ identity: identity(SELLER), clock, log, connect });
  const upgrade = vi.fn(server.upgrade);
  const listener = await startSite(upgrade, port);
  onTestFinished(() => server.close());
  return { ...listener, clock, connect, upgrade };
}

function newClient({ url }) {
  const clock = new FakeClock();
  const client = new TunnelClient({ http: loopbackHttp(), identity: identity(RENTER), clock });
  onTestFinished(() => client.close());
  return {
    clock,
    client,
    open: (target) => client.open({ url, peer: SELLER, receipt: RECEIPT, port: 22, ...target }),
  };
}

/** Passes WebSocket messages on, as an ingress would, and keeps a copy. */
async function startCarrier(server) {
  const [http, sockets] = [loopbackHttp(), new WebSocketServer({ noServer: true })];
  const seen = { up: [], down: [] };
  const frozen = new Set();
  const live = [];
  const site = await startSite(async (request, socket, head) => {
    const far = await http.socket(server.url);
    sockets.handleUpgrade(request, socket, head, (near) => {
      live.push(near);
      for (const [from, to, copy] of [
        [near, far, seen.up],
        [far, near, seen.down],
      ]) {
        from.on('message', (data) => frozen.has(near) || (copy.push(data), to.send(data)));
      }
      far.resume();
    });
  });
  return { url: site.url, seen, freeze: () => live.forEach((socket) => frozen.add(socket)) };
}

/** A guest's port on a real socket, which can be half closed. */
async function startGuest(serve) {
  const guest = createServer({ allowHalfOpen: true }, (socket) => serve(socket.on('error', () => {})));
  await once(guest.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void guest.close());
  return () => connectTcp({ host: '127.0.0.1', port: guest.address().port, allowHalfOpen: true });
}

async function bareSession({ url }) {
  const tls = await encrypt(await loopbackHttp().socket(url), 'client');
  const session = connectHttp2('https://tunnel', { createConnection: () => tls }).on('error', () => {});
  onTestFinished(() => session.destroy());
  return async (path, message) => {
    const stream = session.request({ ':method': 'POST', ':path': path, ...pack(message) });
    return unpack((await once(stream, 'response'))[0]);
  };
}

const echo = (stream, words = 'ping') => text(stream.end(words));

describe('streams', () => {
  it('carries bytes both ways, and tells the server who wants what', async () => {
    const server = await startServer();
    const data = randomBytes(5 * MiB);
    const stream = await newClient(server).open({ port: 8080 });
    expect((await buffer(stream.end(data))).equals(data)).toBe(true);
    expect(server.connect.mock.calls).toEqual([[RENTER, RECEIPT, 8080]]);
  });

  it('still carries the answer after the dialler has finished', async () => {
    const guest = await startGuest((socket) => socket.resume().on('end', () => socket.end('late')));
    expect(await echo(await newClient(await startServer(guest)).open())).toBe('late');
  });

  it('still carries what the dialler says after the guest has finished', async () => {
    let heard;
    const guest = await startGuest((socket) => (heard = text(socket.end('bye'))));
    const stream = await newClient(await startServer(guest)).open();
    await once(stream.resume(), 'end');
    stream.end('one more thing');
    expect(await heard).toBe('one more thing');
  });

  it('fails a stream whose guest broke, and frees a guest whose dialler left', async () => {
    const guests = [new PassThrough(), new PassThrough()];
    const { open } = newClient(await startServer((_peer, _receipt, port) => guests[port - 1]));
    const [first, second] = [await open({ port: 1 }), await open({ port: 2 })];
    guests[0].destroy(new Error('reset'));
    await expect(once(first.resume(), 'end')).rejects.toThrow('INTERNAL_ERROR');
    second.destroy();
    await expect.poll(() => guests[1].destroyed).toBe(true);
  });

  it('holds back a stream that nobody reads, and no other', async () => {
    const flood = new PassThrough();
    const { open } = newClient(
      await startServer((_peer, _receipt, port) => (port === 1 ? flood : new PassThrough())),
    );
    await open({ port: 1 });
    for (let count = 0; count < 512; count++) flood.write(Buffer.alloc(64 * 1024));
    expect(await buffer((await open()).end(Buffer.alloc(20 * MiB)))).toHaveLength(20 * MiB);
    expect(flood.writableLength).toBeGreaterThan(28 * MiB);
  });

  it("passes on the server's refusal, and keeps the tunnel", async () => {
    const server = await startServer();
    const { open } = newClient(server);
    server.connect.mockRejectedValueOnce(new TenderError('Forbidden', 'not\x1byours', { next: 'Rent one.' }));
    await expect(open()).rejects.toMatchObject({
      reason: 'Forbidden',
      message: 'not yours',
      next: 'Rent one.',
    });
    server.connect.mockRejectedValueOnce(new Error('ENOENT /private/path'));
    await expect(open()).rejects.toMatchObject({
      reason: 'Unavailable',
      message: expect.not.stringContaining('private'),
    });
    await expect(open({ port: 65536 })).rejects.toMatchObject({ reason: 'InvalidRequest' });
    expect(server.upgrade).toHaveBeenCalledOnce();
  });

  it('shares one tunnel, up to a cap on streams', async () => {
    const server = await startServer();
    const { open } = newClient(server);
    await Promise.all(Array.from({ length: MAX_STREAMS }, () => open()));
    await expect(open()).rejects.toMatchObject({ reason: 'TooManyStreams' });
    expect(server.upgrade).toHaveBeenCalledOnce();
  });
});

describe('lifetime', () => {
  it('hangs up after a minute without streams, and then has no timers', async () => {
    const server = await startServer();
    const { open, clock } = newClient(server);
    await echo(await open());
    await expect.poll(() => clock.pending).toEqual([60 * SECOND]);
    await clock.advance(60 * SECOND);
    await expect.poll(() => [...clock.pending, ...server.clock.pending]).toEqual([]);
    expect(await echo(await open())).toBe('ping');
  });

  it('fails open streams when the server stops, and dials again once it is back', async () => {
    const server = await startServer();
    const { open } = newClient(server);
    const cut = text(await open()).catch((error) => error);
    await server.close();
    await startServer(undefined, server.port);
    expect(await echo(await open())).toBe('ping');
    expect(await cut).toMatchObject({ reason: 'Unreachable' });
  });

  it('replaces an idle tunnel that died without a word', async () => {
    const carrier = await startCarrier(await startServer());
    const { open, clock } = newClient(carrier);
    await echo(await open());
    await expect.poll(() => clock.pending).toEqual([60 * SECOND]);
    carrier.freeze();
    const second = open();
    await expect.poll(() => clock.pending).toContain(3 * SECOND);
    await clock.advance(3 * SECOND);
    expect(await echo(await second)).toBe('ping');
  });

  it('keeps a quiet stream while the peer answers, and fails it at both ends when it does not', async () => {
    const guest = new PassThrough();
    const server = await startServer(() => guest);
    const carrier = await startCarrier(server);
    const { open, clock } = newClient(carrier);
    const stream = await open();
    for (let ping = 0; ping < 6; ping++) {
      const answers = carrier.seen.down.length;
      await clock.advance(15 * SECOND);
      await expect.poll(() => carrier.seen.down.length).toBeGreaterThan(answers);
    }
    expect(stream.destroyed).toBe(false);
    carrier.freeze();
    const cut = text(stream).catch((error) => error);
    await Promise.all([clock, server.clock].map((each) => each.advance(75 * SECOND)));
    expect(await cut).toMatchObject({ message: expect.stringContaining('stopped answering') });
    await expect.poll(() => guest.destroyed).toBe(true);
  });

  it('gives up on a server that never finishes the handshake', async () => {
    const sockets = new WebSocketServer({ noServer: true });
    const { open, clock } = newClient(
      await startSite((...request) => sockets.handleUpgrade(...request, () => {})),
    );
    const failure = open().catch((error) => error);
    await expect.poll(() => clock.pending).toEqual([15 * SECOND]);
    await clock.advance(15 * SECOND);
    expect(await failure).toMatchObject({
      reason: 'Unreachable',
      message: expect.stringContaining('too long'),
    });
  });

  it('drops silent strangers, the oldest first, and never a customer', async () => {
    const server = await startServer();
    const customer = await newClient(server).open();
    const [http, silent] = [loopbackHttp(), []];
    for (let count = 0; count <= MAX_STRANGERS; count++) silent.push(await http.socket(server.url));
    const closed = () => silent.filter((socket) => socket.readyState === socket.CLOSED);
    for (const socket of silent) socket.resume();
    await expect.poll(closed).toEqual([silent[0]]);
    await server.clock.advance(15 * SECOND);
    await expect.poll(() => closed().length).toBe(silent.length);
    expect(await echo(customer)).toBe('ping');
  });
});

describe('secrecy', () => {
  it('shows a carrier no data, DID or receipt, and offers only an ephemeral key exchange', async () => {
    const carrier = await startCarrier(await startServer());
    await echo(await newClient(carrier).open(), 'a secret word');
    const wire = Buffer.concat([...carrier.seen.up, ...carrier.seen.down]);
    for (const plain of ['a secret word', 'did:example', 'HTTP/2']) expect(wire.includes(plain)).toBe(false);
    // The extension psk_key_exchange_modes with psk_dhe_ke alone, then the server's key_share for X25519.
    expect(carrier.seen.up[0].toString('hex')).toContain('002d00020101');
    expect(carrier.seen.down[0].toString('hex')).toContain('00330024001d0020');
  });

  it('lets nothing through a middleman who terminates TLS', async () => {
    const server = await startServer();
    const [http, sockets] = [loopbackHttp(), new WebSocketServer({ noServer: true })];
    const middle = await startSite(async (request, socket, head) => {
      const far = await encrypt(await http.socket(server.url), 'client');
      sockets.handleUpgrade(request, socket, head, async (near) =>
        splice(await encrypt(near, 'server'), far),
      );
    });
    await expect(newClient(middle).open()).rejects.toMatchObject({ reason: 'Unauthenticated' });
    expect(server.connect).not.toHaveBeenCalled();
  });

  it('asks nothing of a server that accepts us and cannot prove itself', async () => {
    const connect = vi.fn();
    const impostor = { ...identity('did:example:impostor'), verify: async () => {} };
    const server = tunnelServer({ identity: impostor, clock: new FakeClock(), log, connect });
    onTestFinished(() => server.close());
    await expect(newClient(await startSite(server.upgrade)).open()).rejects.toThrow(`not ${SELLER}`);
    expect(connect).not.toHaveBeenCalled();
  });

  it.each([
    ['a stream before the hello', OPEN, 'Unauthenticated'],
    ['a hello without a proof', HELLO, 'Unauthenticated'],
    ['another version', '/v2/hello', 'UnsupportedVersion'],
  ])('refuses %s', async (_, path, reason) => {
    const server = await startServer();
    const ask = await bareSession(server);
    expect(await ask(path, { did: RENTER, receipt: RECEIPT, port: 22 })).toMatchObject({ reason });
    expect(server.connect).not.toHaveBeenCalled();
  });

  it('hangs up on bytes that are not TLS', async () => {
    const server = await startServer();
    const socket = await loopbackHttp().socket(server.url);
    socket.resume();
    socket.send('GET / HTTP/1.1\r\n\r\n');
    await once(socket, 'close');
    expect(server.clock.pending).toEqual([]);
  });
});
