import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer as createHttpServer, get } from 'node:http';
import { performServerHandshake } from 'node:http2';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { buffer, text } from 'node:stream/consumers';
import { Hono } from 'hono';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { FakeClock } from '../../../test/support/clock.ts';
import { log } from '../../../test/support/log.ts';
import { loopbackHttp, serve } from '../../../test/support/network.ts';
import { scratch } from '../../../test/support/scratch.ts';
import { MINUTE, SECOND } from '../../host/clock.ts';
import { TenderError } from '../../host/errors.ts';
import { splice } from '../../host/streams.ts';
import { listen } from '../listen.ts';
import { TunnelClient } from '../tunnel/client.ts';
import { MAX_STRANGERS } from '../tunnel/links.ts';
import { tunnelServer } from '../tunnel/server.ts';
import { channelBinding, encrypt } from '../tunnel/tls.ts';
import { reply, unpack } from '../tunnel/wire.ts';
import { forwardingSite } from './forward.ts';
import { REVIEW_INTERVAL, startIngress } from './ingress.ts';
import { MAX_CARRIED, PICK_UP_DEADLINE } from './line.ts';
import { stayRegistered } from './registrant.ts';
import { KEPT_FOR, MAX_PER_DID } from './registry.ts';
import { challengeFor, INGRESS_PATH, WHO } from './wire.ts';

const [ANN, BOB] = ['did:example:ann', 'did:example:bob'];
const MiB = 1024 * 1024;

/** A proof is the statement itself. Nobody in these tests forges one: they only pass them on. */
const identity = (did) => ({ did, prove: async (challenge) => ({ did, ...challenge }), verify });
async function verify(did, challenge, proof) {
  if (JSON.stringify(proof) !== JSON.stringify({ did, ...challenge }))
    throw new TenderError('Unauthenticated', `not ${did}`);
}

async function newIngress(options = {}) {
  const [clock, file] = [new FakeClock(), join(scratch(), 'registrations.json')];
  const ingress = await serve((url) =>
    startIngress({
      url,
      file,
      clock,
      log,
      verify,
      admits: async () => true,
      maxRegistrations: 256,
      listen: (port) => listen({ host: '127.0.0.1', port }),
      ...options,
    }),
  );
  return Object.assign(ingress, { clock, file });
}

const greeter = (words) => ({ fetch: () => new Response(words) });

/** Resolves once the party has been accepted or refused. */
async function newParty({ url }, { did = ANN, site = greeter('hello'), ...options } = {}) {
  const [clock, stopping] = [new FakeClock(), new AbortController()];
  const first = deferred();
  const party = { clock, state: undefined, address: undefined, stop: () => (stopping.abort(), ended) };
  const onChange = ({ address, error }) => {
    Object.assign(party, { state: error?.reason ?? 'Registered', address: address ?? party.address, error });
    first.resolve();
  };
  const ended = stayRegistered(
    { url, slot: 'a', site, identity: identity(did), http: loopbackHttp(), clock, onChange, ...options },
    stopping.signal,
  );
  onTestFinished(party.stop);
  await first.promise;
  return party;
}

function deferred() {
  let resolve;
  return { promise: new Promise((done) => (resolve = done)), resolve };
}

/** The body, or else the refusal as "503 PartyAway". */
async function call(url, request) {
  const { status, body } = await loopbackHttp().request(url, request);
  return status === 200 ? body.toString() : `${status} ${JSON.parse(body).error}`;
}

const stateOver = (party, ms) =>
  expect.poll(() => party.clock.advance(ms).then(() => party.state), { interval: 5 });

/** A party whose line to the ingress can lose every packet without a word. */
async function partyOnBadLine(ingress) {
  const pairs = [];
  const wire = createServer((near) => {
    pairs.push([near, connect(new URL(ingress.url).port, '127.0.0.1')]);
    splice(...pairs.at(-1));
  });
  await once(wire.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void (wire.close(), pairs.flat().forEach((socket) => socket.destroy())));
  const http = loopbackHttp();
  const socket = (_, options) =>
    http.socket(`http://127.0.0.1:${wire.address().port}${INGRESS_PATH}`, options);
  const party = await newParty(ingress, { http: { socket } });
  return Object.assign(party, { freeze: () => pairs.flat().forEach((each) => each.unpipe()) });
}

/** Answers the ingress's question with what `claim` makes of the session's binding. Resolves to the verdict. */
async function registerByHand({ url }, claim) {
  const tls = await encrypt(await loopbackHttp().socket(url + INGRESS_PATH), 'server');
  const session = performServerHandshake(tls).on('error', () => {});
  return new Promise((resolve) =>
    session.on('stream', (stream, headers) => {
      stream.on('error', () => {});
      if (headers[':path'] !== WHO) resolve(unpack(headers));
      else reply(stream, 200, { did: ANN, slot: 'a', dialled: url, ...claim(channelBinding(tls)) });
    }),
  );
}

async function tunnelThrough(ingress, guest) {
  const clock = new FakeClock();
  const server = tunnelServer({
    identity: identity(ANN),
    clock,
    log,
    connect: async (...args) => guest(...args),
  });
  const party = await newParty(ingress, { site: { ...greeter('hello'), upgrade: server.upgrade } });
  const client = new TunnelClient({ http: loopbackHttp(), identity: identity(BOB), clock });
  onTestFinished(() => void (client.close(), server.close()));
  return { party, open: () => client.open({ url: party.address, peer: ANN, receipt: 'r', port: 22 }) };
}

describe('carrying', () => {
  it('hangs up after an upgrade that is refused, so that no later request follows it there', async () => {
    const asked = [];
    const server = createHttpServer((request, response) => {
      asked.push(request.url);
      response.writeHead(403).end('no');
    });
    const behind = forwardingSite(new FakeClock(), async () => connect(server.address().port, '127.0.0.1'));
    const front = await listen({ host: '127.0.0.1', port: 0 });
    onTestFinished(() => (server.close(), front.close()));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    front.serve(behind);
    const caller = connect(front.port, '127.0.0.1');
    caller.write('GET /first HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n');
    caller.write('GET /second HTTP/1.1\r\nHost: a\r\n\r\n');
    expect(await text(caller)).toMatch(/^HTTP\/1.1 403 .*connection: close\r\n\r\nno$/s);
    expect(asked).toEqual(['/first']);
  });

  it('passes on a call and its answer as they are', async () => {
    const site = new Hono()
      .post('/xrpc/echo', async (c) =>
        c.body(await c.req.arrayBuffer(), 201, {
          'x-seen': `${c.req.query('q')} ${c.req.header('authorization')}`,
        }),
      )
      .get('/none', (c) => c.body(null, 204));
    const { address } = await newParty(await newIngress(), { site });
    const [http, body] = [loopbackHttp(), randomBytes(MiB)];
    const headers = { authorization: 'Bearer t' };
    const answer = await http.request(`${address}/xrpc/echo?q=a%26b`, { method: 'POST', headers, body });
    expect([answer.status, answer.headers['x-seen'], answer.body.equals(body)]).toEqual([
      201,
      'a&b Bearer t',
      true,
    ]);
    expect((await http.request(`${address}/none`)).status).toBe(204);
    await expect(http.socket(address)).rejects.toThrow('404');
  });

  it('carries a tunnel, whose streams fail when the party goes', async () => {
    const { party, open } = await tunnelThrough(await newIngress(), () => new PassThrough());
    const data = randomBytes(5 * MiB);
    expect((await buffer((await open()).end(data))).equals(data)).toBe(true);
    const cut = text(await open()).catch((error) => error.reason);
    await party.stop();
    expect(await cut).toBe('Unreachable');
    await expect(open()).rejects.toThrow('its ingress (HTTP 503)');
  });

  it('holds back a party whose caller does not read, and goes on serving others', async () => {
    let sent = 0;
    const flood = () =>
      new ReadableStream({ pull: (out) => out.enqueue(((sent += MiB), Buffer.alloc(MiB))) });
    const site = new Hono().get('/flood', () => new Response(flood())).get('/', (c) => c.text('hello'));
    const { address } = await newParty(await newIngress(), { site });
    const idler = connect(new URL(address).port, '127.0.0.1').on('error', () => {});
    onTestFinished(() => void idler.destroy());
    idler.write('GET /flood HTTP/1.1\r\nHost: x\r\n\r\n');
    await once(idler, 'readable');
    for (let quiet = 0, before = 0; quiet < 10 && sent < 64 * MiB; before = sent) {
      expect(await call(address)).toBe('hello');
      quiet = sent === before ? quiet + 1 : 0;
    }
    expect(sent).toBeLessThan(64 * MiB);
  });

  it.each(['party', 'caller'])(
    'passes on a reply that the %s cuts as cut, and prints nothing',
    async (who) => {
      const printed = [vi.spyOn(console, 'error'), vi.spyOn(console, 'info')];
      onTestFinished(() => vi.restoreAllMocks());
      const ended = deferred();
      const endless = (_, { outgoing }) => {
        outgoing.on('close', ended.resolve).write('a start');
        return new Promise(() => {});
      };
      const party = await newParty(await newIngress(), { site: { fetch: endless } });
      const [answer] = await once(get(party.address), 'response');
      const whole = text(answer);
      if (who === 'party') void party.stop();
      else answer.destroy();
      await expect(whole).rejects.toThrow(/aborted|Premature/);
      await ended.promise;
      await party.stop();
      await expect.poll(() => call(party.address)).toBe('503 PartyAway');
      expect(printed.flatMap(({ mock }) => mock.calls)).toEqual([]);
    },
  );

  it('caps the calls to one party, and gives up on those that are never answered', async () => {
    const ingress = await newIngress();
    const stall = vi.fn(() => new Promise(() => {}));
    const site = new Hono().get('/stall', stall).get('/', (c) => c.text('hello'));
    const party = await newParty(ingress, { site });
    const stalled = Array.from({ length: MAX_CARRIED }, () => call(`${party.address}/stall`));
    await expect.poll(() => stall.mock.calls.length).toBe(MAX_CARRIED);
    expect(await call(party.address)).toBe('503 PartyBusy');
    await ingress.clock.advance(MINUTE);
    expect(new Set(await Promise.all(stalled))).toEqual(new Set(['503 PartyAway']));
    await expect.poll(() => party.clock.advance(SECOND).then(() => call(party.address))).toBe('hello');
  });

  it('tells parties apart by name under a domain', async () => {
    const ingress = await newIngress({ domain: 'in.example:8443' });
    const [ann, bob] = [await newParty(ingress), await newParty(ingress, { did: BOB, site: greeter('hi') })];
    expect(ann.address).toMatch(/^https:\/\/[\da-f]{32}\.in\.example:8443$/);
    const at = (address) => call(ingress.url, { headers: { host: new URL(address).host } });
    expect(await Promise.all([ann.address, bob.address, 'https://x.in.example'].map(at))).toEqual([
      'hello',
      'hi',
      '404 NotFound',
    ]);
  });
});

describe('registering', () => {
  it('ends the line of a party that is no longer admitted, but not in doubt, and frees its place', async () => {
    const admits = vi.fn(async () => true);
    const ingress = await newIngress({ admits, maxRegistrations: 1 });
    const party = await newParty(ingress);
    admits.mockRejectedValue(new Error('the PDS is down'));
    await ingress.clock.advance(REVIEW_INTERVAL);
    expect([admits.mock.calls.length, await call(party.address)]).toEqual([2, 'hello']);

    admits.mockImplementation(async (did) => did !== ANN);
    await ingress.clock.advance(REVIEW_INTERVAL);
    expect(await call(party.address)).toBe('503 PartyAway');
    await expect.poll(() => party.state).toBe('NotAdmitted');
    expect((await newParty(ingress, { did: BOB })).state).toBe('Registered');
  });

  it('takes only a proof by that DID, for this session and this ingress', async () => {
    const ingress = await newIngress();
    let earlier;
    const proof = (binding, { did = ANN, url = ingress.url } = {}) => ({
      did,
      ...challengeFor(url, binding),
    });
    const honest = await registerByHand(ingress, (binding) => ({ proof: (earlier = proof(binding)) }));
    expect(honest).toEqual({ address: expect.stringMatching(/^http:/) });
    const claims = {
      replayed: () => ({ proof: earlier }),
      relayed: (binding) => ({ proof: proof(binding, { url: 'https://other.example' }) }),
      "another's": (binding) => ({ proof: proof(binding, { did: BOB }) }),
      missing: () => ({}),
    };
    for (const [fault, claim] of Object.entries(claims))
      expect((await registerByHand(ingress, claim)).reason, fault).toBe('Unauthenticated');
    expect((await registerByHand(ingress, () => ({ slot: '../x' }))).reason).toBe('InvalidRequest');
    expect(await registerByHand(ingress, () => ({ dialled: 'https://alias.example' }))).toMatchObject({
      reason: 'WrongAddress',
      message: expect.stringContaining(ingress.url),
    });
  });

  it('tells a party that is not admitted what to ask for, and lets it in once it is', async () => {
    const admitted = new Set();
    const party = await newParty(await newIngress({ admits: async (did) => admitted.has(did) }));
    expect(party.error).toMatchObject({
      reason: 'NotAdmitted',
      next: expect.stringContaining('spec.admit.dids'),
    });
    admitted.add(ANN);
    await stateOver(party, SECOND).toBe('Registered');
  });

  it('gives the address to the newer of two connections', async () => {
    const ingress = await newIngress();
    const [older, newer] = [await newParty(ingress), await newParty(ingress, { site: greeter('new') })];
    await expect.poll(() => older.state).toBe('Replaced');
    expect([newer.address, await call(newer.address)]).toEqual([older.address, 'new']);
  });

  it('keeps to its range of ports, and gives away only an address that is long unused', async () => {
    const spare = await listen({ host: '127.0.0.1', port: 0 });
    const ingress = await newIngress({ ports: { from: spare.port, to: spare.port } });
    expect((await newParty(ingress, { slot: 'early' })).state).toBe('IngressFull');
    await spare.close();
    const ann = await newParty(ingress);
    expect(ann.address).toBe(spare.url);
    await ann.stop();
    await expect.poll(() => call(ann.address)).toBe('503 PartyAway');
    expect((await newParty(ingress, { did: BOB })).state).toBe('IngressFull');
    await ingress.clock.advance(KEPT_FOR);
    expect((await newParty(ingress, { did: BOB })).address).toBe(spare.url);
  });

  it("caps one DID's registrations", async () => {
    const ingress = await newIngress({ domain: 'in.example' });
    const slots = Array.from({ length: MAX_PER_DID }, (_, index) => `s${index}`);
    const [first] = await Promise.all(slots.map((slot) => newParty(ingress, { slot })));
    const extra = await newParty(ingress);
    expect([extra.state, (await newParty(ingress, { did: BOB })).state]).toEqual([
      'TooManyRegistrations',
      'Registered',
    ]);
    await first.stop();
    await stateOver(extra, SECOND).toBe('Registered');
  });

  it('drops silent strangers, and never a party for their sake', async () => {
    const ingress = await newIngress();
    const [party, http] = [await newParty(ingress), loopbackHttp()];
    const closed = [];
    for (let count = 0; count <= MAX_STRANGERS; count++) {
      const socket = await http.socket(ingress.url + INGRESS_PATH);
      closed.push(once(socket, 'close'));
      socket.resume();
    }
    await closed[0];
    await ingress.clock.advance(15 * SECOND);
    await Promise.all(closed);
    expect(await call(party.address)).toBe('hello');
  });
});

describe('coming back', () => {
  it('has the same address after the ingress restarts, which says meanwhile that the party is away', async () => {
    const ingress = await newIngress();
    const party = await newParty(ingress);
    const { address } = party;
    await ingress.stop();
    await expect.poll(() => party.state).toBe('Unreachable');
    await ingress.start();
    expect(await call(address)).toBe('503 PartyAway');
    await stateOver(party, SECOND).toBe('Registered');
    expect([party.address, await call(address)]).toEqual([address, 'hello']);
  });

  it('gives up a kept port that is no longer in its range', async () => {
    const ports = { from: 0, to: 65_535 };
    const spare = await listen({ host: '127.0.0.1', port: 0 });
    const ingress = await newIngress({ ports });
    const party = await newParty(ingress);
    await ingress.stop();
    await spare.close();
    Object.assign(ports, { from: spare.port, to: spare.port });
    await ingress.start();
    await expect.poll(async () => (await party.clock.advance(SECOND), party.address)).toBe(spare.url);
  });

  it('waits for a kept port that another program has taken', async () => {
    const ingress = await newIngress();
    const party = await newParty(ingress);
    await ingress.stop();
    const squatter = await listen({ host: '127.0.0.1', port: Number(new URL(party.address).port) });
    await ingress.start();
    await stateOver(party, SECOND).toBe('PortInUse');
    await squatter.close();
    await stateOver(party, SECOND).toBe('Registered');
    expect(party.address).toBe(squatter.url);
  });

  it('notices a connection that has gone silent, at both ends', async () => {
    const ingress = await newIngress();
    const party = await partyOnBadLine(ingress);
    party.freeze();
    const answer = call(party.address);
    await expect.poll(() => ingress.clock.pending).toContain(PICK_UP_DEADLINE);
    await ingress.clock.advance(PICK_UP_DEADLINE);
    expect(await answer).toBe('503 PartyAway');
    await party.clock.advance(MINUTE);
    expect(party.error.message).toContain('stopped answering');
    await stateOver(party, SECOND).toBe('Registered');
    expect(await call(party.address)).toBe('hello');
  });

  it('checks the connection soon after a sleep', async () => {
    const party = await partyOnBadLine(await newIngress());
    party.freeze();
    // The wall clock jumps, and timers do not.
    const now = party.clock.now.bind(party.clock);
    party.clock.now = () => now() + 60 * MINUTE;
    await party.clock.advance(10 * SECOND);
    expect(party.error?.message).toContain('stopped answering');
  });

  it.each([
    ['DamagedRegistrations', (stored) => stored.slice(0, 40)],
    ['DamagedRegistrations', () => ''],
    ['NewerFormat', (stored) => stored.replace('"version": 1', '"version": 2')],
  ])('fails with %s rather than forget who has which address', async (reason, damage) => {
    const ingress = await newIngress();
    await newParty(ingress);
    await ingress.stop();
    writeFileSync(ingress.file, damage(readFileSync(ingress.file, 'utf8')));
    await expect(ingress.start()).rejects.toMatchObject({ reason });
  });
});
