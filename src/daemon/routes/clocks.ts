import { Hono } from 'hono';
import { readBody } from '../../apiserver/body.ts';
import type { Runtime } from '../../control/runtime.ts';
import { type Clock, delay, SECOND } from '../../host/clock.ts';
import { messageOf } from '../../host/errors.ts';
import * as z from '../../host/zod.ts';
import { MAX_COMPARED, type Reading } from '../../kinds/clocks.ts';
import type { Component, ServiceRef } from '../../kinds/component.ts';
import { did } from '../../kinds/fields.ts';
import { endpointOf, readListing } from '../../market/offering.ts';
import type { Party } from '../../market/party.ts';
import { probe } from '../../market/skew.ts';
import { vouchedFor } from '../../market/vouch.ts';
import { guardedHttp } from '../../net/http.ts';
import { type Components, isMembers } from '../components.ts';

/** `why` is run when things are down, and must not hang on them. `doctor` has more time. */
const PATIENCE = { why: SECOND, doctor: 5 * SECOND };

const wish = z.strictObject({ peers: z.array(did).max(MAX_COMPARED).optional() });

type Refs = Partial<Record<'pdsRef' | 'plcRef' | 'ingressRef', ServiceRef>> & {
  relayRefs?: ServiceRef[];
  streams?: { serverRef: ServiceRef }[];
};
type Server = { role: Reading['role']; url: string; ca?: string };

/** What `tender doctor` and `tender why` call. Whatever runs in this home has our clock, and is left out. */
export function clockRoutes({ clock }: Runtime, components: Components): Hono {
  return new Hono().post('/clocks', async (c) => {
    const { peers } = await readBody(c, wish);
    const timeoutMs = peers ? PATIENCE.why : PATIENCE.doctor;
    const all = await components.list();
    const servers = serversOf(all).filter(({ role }) => !peers || role === 'pds');
    const parties = [...components.requester.running(), ...components.bidder.running()]
      .filter(({ object }) => !isMembers(object))
      .map(({ instance }) => instance.party);
    const own = new Set(all.map(({ status }) => status.did));

    // Those that have come in by the deadline are the answer.
    const ofPeers: Reading[] = [];
    async function readPeers(): Promise<void> {
      const dids = (peers ?? (await knownTo(parties))).filter((each) => !own.has(each));
      const readings = dids.slice(0, MAX_COMPARED).map(async (name) => {
        const skewMs = await skewOf(parties, name, timeoutMs);
        if (skewMs !== undefined) ofPeers.push({ role: 'peer', name, skewMs });
      });
      await Promise.all(readings);
    }
    const done = new AbortController();
    const [ofServers] = await Promise.all([
      Promise.all(servers.map((server) => readServer(clock, server, timeoutMs))),
      Promise.race([readPeers(), delay(clock, 2 * timeoutMs, done.signal)]),
    ]);
    done.abort();
    return c.json({ items: [...ofServers, ...ofPeers] });
  });
}

/** The servers that components name by URL, each once. */
function serversOf(components: Component[]): Server[] {
  const servers = new Map<string, Server>();
  for (const { spec } of components.filter((each) => !each.spec.suspend)) {
    const { pdsRef, plcRef, ingressRef, relayRefs = [], streams = [] } = spec as Refs;
    const refs = [
      ['pds', [pdsRef]],
      ['plc', [plcRef]],
      ['relay', relayRefs],
      ['ingress', [ingressRef]],
      ['stream', streams.map(({ serverRef }) => serverRef)],
    ] as const;
    for (const [role, named] of refs)
      for (const ref of named)
        if (ref && 'url' in ref && (role !== 'stream' || !servers.has(`relay ${ref.url}`)))
          servers.set(`${role} ${ref.url}`, { role, url: ref.url, ca: spec.caBundle });
  }
  return [...servers.values()];
}

async function readServer(clock: Clock, { role, url, ca }: Server, timeoutMs: number): Promise<Reading> {
  const http = guardedHttp([new URL(url).host], { ca });
  try {
    return { role, name: url, skewMs: await probe(http, clock, url, timeoutMs) };
  } catch (error) {
    return { role, name: url, error: messageOf(error) };
  } finally {
    http.close();
  }
}

async function knownTo(parties: Party[]): Promise<string[]> {
  const vouched = await Promise.all(parties.map((party) => vouchedFor(party).catch(() => [])));
  return [...new Set([...parties.flatMap(({ skews }) => skews.peers()), ...vouched.flat()])];
}

/** A bidder is asked now. A renter has no address on record, so its last reply to us has to do. */
async function skewOf(parties: Party[], peer: string, timeoutMs: number): Promise<number | undefined> {
  const [party] = parties;
  const endpoint = party && (await readListing(party, peer).then(endpointOf, () => undefined));
  const now = endpoint
    ? await probe(party.http, party.clock, endpoint, timeoutMs).catch(() => undefined)
    : undefined;
  return now ?? parties.map(({ skews }) => skews.of(peer)).find((skewMs) => skewMs !== undefined);
}
