import { describe, expect, it } from 'vitest';
import { hasInterop, readInterop } from '../../test/support/interop.ts';
import { atUri, parseAtUri, recordCid } from '../atproto/records.ts';
import { HOUR, timestamp } from '../host/clock.ts';
import { isHeld } from './association-reader.ts';
import { AGENT_OF, walk } from './association.ts';
import { NSID } from './nsid.ts';
import { eventUris, receiptUri } from './uris.ts';

const now = Date.parse('2030-01-01T00:00:00Z');
const did = (name) => `did:plc:${name}`;
const inHours = (hours) => ({ expiresAt: timestamp(now + hours * HOUR) });

/** Documents and records, of which one that is "error" cannot be looked up. */
class World {
  reads = 0;

  constructor({ dids = {}, records = {} } = {}) {
    [this.dids, this.records] = structuredClone([dids, records]);
  }

  aliases = async (name) => orThrow(this.dids[name])?.alsoKnownAs ?? [];
  record = async (uri) => {
    this.reads++;
    const value = this.dids[parseAtUri(uri).did] !== null && orThrow(this.records[uri]);
    return value ? { uri, cid: recordCid(value), value } : undefined;
  };
  isHeld = (accept) => isHeld(this.record, accept);

  put(uri, fields) {
    this.records[uri] = { $type: parseAtUri(uri).collection, createdAt: timestamp(now), ...fields };
    return { uri, cid: recordCid(this.records[uri]) };
  }

  link(agent, principal, grant) {
    (this.dids[agent] ??= { alsoKnownAs: [] }).alsoKnownAs.push(AGENT_OF + principal);
    this.put(atUri(principal, NSID.endorsement, agent), { agent });
    this.put(atUri(principal, NSID.association, agent), { agent, ...grant });
    return this;
  }

  /** The fields of a grant that is scoped to a new contract of `renter`. */
  scope(renter) {
    const bid = this.put(atUri(did('seller'), NSID.bid, 'b'));
    const contract = this.put(atUri(renter, NSID.accept, 'a'), { bid });
    this.put(receiptUri(did('seller'), contract), { accept: contract });
    return { contract, ...inHours(1) };
  }
}

function orThrow(value) {
  if (value === 'error') throw new Error('the lookup failed');
  return value;
}

const [a, b, c, d] = ['a', 'b', 'c', 'd'].map(did);
const from = (world, limits?) => walk(world, a, { now, ...limits });
const above = async (world, limits?) => (await from(world, limits)).ancestors.map((each) => each.did);

describe('the walk', () => {
  it('reads no record for a DID that names no principal', async () => {
    const aliases = ['at://a.test', AGENT_OF, `${AGENT_OF}b`, `${AGENT_OF}${b}/x`, `${AGENT_OF}did:PLC:b`];
    const world = new World({ dids: { [a]: { alsoKnownAs: aliases } } });
    expect(await from(world)).toEqual({ ancestors: [], roots: [a], truncated: false, errors: [] });
    expect(world.reads).toBe(0);
  });

  it.each([
    ['the claim', (world) => delete world.dids[a]],
    ['the endorsement', (world) => delete world.records[atUri(b, NSID.endorsement, a)]],
    ['the grant', (world) => delete world.records[atUri(b, NSID.association, a)]],
    ['an endorsement of this agent', (world) => world.put(atUri(b, NSID.endorsement, a), { agent: c })],
    ['a grant to this agent', (world) => world.put(atUri(b, NSID.association, a), { agent: c })],
    ['an expiry that can be read', (world) => world.link(a, b, { expiresAt: 'never' })],
  ])('finds no edge without %s', async (_, spoil) => {
    const world = new World().link(a, b);
    expect(await above(world)).toEqual([b]);
    spoil(world);
    expect(await from(world)).toMatchObject({ ancestors: [], roots: [a], errors: [] });
  });

  it('carries the earliest expiry upward, and drops an edge at its expiry', async () => {
    const world = new World().link(a, b, inHours(2)).link(b, c, inHours(3)).link(a, d, inHours(1));
    expect(await from(world, { now: now + HOUR - 1 })).toMatchObject({
      ancestors: [{ did: b }, { did: d }, { did: c, depth: 2, expiresAt: now + 2 * HOUR }],
      roots: [d, c],
      expiresAt: now + HOUR,
    });
    expect(await from(world, { now: now + HOUR })).toMatchObject({ roots: [c], expiresAt: now + 2 * HOUR });
  });

  it('finds no root in a cycle', async () => {
    expect(await from(new World().link(a, a))).toMatchObject({ ancestors: [], roots: [] });
    const crossed = new World().link(a, b).link(a, c).link(b, c).link(c, b);
    expect(await from(crossed)).toMatchObject({ ancestors: [{ did: b }, { did: c }], roots: [] });
  });

  it('goes 100 deep, and no further', async () => {
    const world = new World().link(a, did(1));
    for (let depth = 1; depth < 100; depth++) world.link(did(depth), did(depth + 1));
    expect(await from(world)).toMatchObject({ roots: [did(100)], truncated: false });
    expect(await from(world.link(did(100), did(101)))).toMatchObject({ roots: [], truncated: true });
  });

  it('spends 256 reads, and no more', async () => {
    const world = new World();
    for (let index = 0; index < 128; index++) world.link(a, did(index));
    expect(await from(world)).toMatchObject({ roots: { length: 128 }, truncated: false });
    world.link(did(0), b).reads = 0;
    expect(await from(world)).toMatchObject({ roots: { length: 127 }, truncated: true });
    expect(world.reads).toBe(256);
  });

  it('counts each failed lookup, and goes on without it', async () => {
    const world = new World().link(a, b).link(a, c);
    world.records[atUri(b, NSID.association, a)] = world.dids[c] = 'error';
    expect(await from(world)).toMatchObject({ roots: [c], errors: { length: 2 } });
  });

  it('finds no edge from a DID that cannot be a record key', async () => {
    const agent = 'did:web:a.test%3A8443';
    const world = new World({ dids: { [agent]: { alsoKnownAs: [AGENT_OF + b] } } });
    expect(await walk(world, agent, { now })).toMatchObject({ roots: [agent], errors: [] });
  });
});

describe('a grant that is scoped to a contract', () => {
  const receipt = (contract) => ({ uri: receiptUri(did('seller'), contract) });
  const end = (author, type) => (world, contract) =>
    world.put(eventUris(author, receipt(contract), { type }).payload);

  it.each([
    ['it has no expiry', (world, contract) => world.link(a, b, { contract })],
    ['the accept is taken back', (world, { uri }) => delete world.records[uri]],
    ['the accept is rewritten', (world, { uri }) => (world.records[uri].note = 'new')],
    ['there is no receipt', (world, contract) => delete world.records[receipt(contract).uri]],
    [
      'the receipt answers another accept',
      (world, contract) => world.put(receipt(contract).uri, { accept: { ...contract, cid: recordCid({}) } }),
    ],
    ['the renter has asked for the end', end(b, NSID.delete)],
    ['the bidder has reported the end', end(did('seller'), NSID.terminated)],
    ["the contract is a stranger's", (world) => world.link(a, b, world.scope(c))],
    ["the contract is the agent's own", (world) => world.link(a, b, world.scope(a))],
  ])('stops counting when %s', async (_, spoil) => {
    const world = new World();
    const grant = world.scope(b);
    expect(await above(world.link(a, b, grant))).toEqual([b]);
    spoil(world, grant.contract);
    expect(await from(world)).toMatchObject({ ancestors: [], roots: [a], errors: [] });
  });

  it("may rest on an ancestor's contract, and falls with the edge to that ancestor", async () => {
    const world = new World();
    world.link(a, b, world.scope(c)).link(b, c, world.scope(d)).link(c, d);
    expect(await above(world)).toEqual([b, c, d]);
    delete world.dids[c];
    expect(await above(world)).toEqual([]);
  });
});

describe.skipIf(!hasInterop)("the Go implementation's vectors (skipped without its data)", () => {
  const vectors = hasInterop ? readInterop('association-vectors.json') : { cases: [], market: [] };
  const at = { now: Date.parse(vectors.now) };
  const timed = ({ expiresAt, ...rest }) => ({ ...rest, expiresAt: expiresAt && Date.parse(expiresAt) });

  it('are there', () => {
    expect(vectors.cases).not.toEqual([]);
    expect(vectors.market).not.toEqual([]);
  });

  it.each(vectors.cases)('$name', async ({ agent, options, want }) => {
    const world = new World(vectors);
    world.isHeld = async ({ uri }) => orThrow(vectors.held[uri]) ?? false;
    const found = await walk(world, agent, { ...at, ...options });
    expect({ ...found, errors: found.errors.length }).toEqual({
      errors: 0,
      ...timed(want),
      ancestors: want.ancestors.map(timed),
    });
  });

  it.each(vectors.market)('contract: $name', async ({ contract, authorities, want }) => {
    const [world, guest] = [new World(vectors), did('guest')];
    const [principal, ...higher] = authorities;
    world.link(guest, principal, { contract, expiresAt: timestamp(at.now + HOUR) });
    for (const each of higher) world.link(principal, each);
    const { ancestors, errors } = await walk(world, guest, at);
    expect({ held: ancestors.length > 0, errors }).toEqual({ held: want, errors: [] });
  });
});
