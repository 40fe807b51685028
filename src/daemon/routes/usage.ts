import { Hono } from 'hono';
import { readBody } from '../../apiserver/body.ts';
import { linesResponse } from '../../apiserver/lines.ts';
import type { Runtime } from '../../control/runtime.ts';
import { delay, SECOND, timestamp } from '../../host/clock.ts';
import * as z from '../../host/zod.ts';
import type { Component } from '../../kinds/component.ts';
import { DEFAULT_WORKSPACE, DID_PATTERN, isParked } from '../../kinds/names.ts';
import { Bidder, Requester } from '../../kinds/parties.ts';
import { readUsage, type Usage, type UsageReport, type Watcher } from '../../market/usage-reader.ts';
import { type Side, tally } from '../../market/usage.ts';
import { type Components, isMembers } from '../components.ts';

const PROGRESS_INTERVAL = 5 * SECOND;

const Time = z.iso.datetime().transform((text) => Date.parse(text));

const Question = z.strictObject({
  since: Time.optional(),
  until: Time.optional(),
  by: z.enum(['day', 'month']).optional(),
  peers: z.array(z.string().regex(DID_PATTERN)).optional(),
});

/** What the Requesters rented and the Bidders sold. Records name no workspace, so it goes by account. */
export function usageRoutes({ store, clock }: Runtime, components: Components): Hono {
  /** Each account once, as those of several workspaces are often one. Only one that runs has a `party`. */
  async function accountsOf(side: Side) {
    const supervisor = side === 'rented' ? components.requester : components.bidder;
    const parties = new Map(supervisor.running().map((run) => [run.object.metadata.uid, run.instance.party]));
    const { items } = await (side === 'rented' ? store.list(Requester) : store.list(Bidder));
    const rank = ({ metadata }: Component) =>
      (parties.has(metadata.uid) ? 0 : 2) + (metadata.namespace === DEFAULT_WORKSPACE ? 0 : 1);
    return items
      .filter((each) => !isParked(each) && !isMembers(each))
      .toSorted((a, b) => rank(a) - rank(b))
      .map(({ kind, metadata: { uid, namespace, name }, status }) => {
        const party = parties.get(uid);
        return { kind, namespace, name, party, did: party?.did ?? status.did };
      })
      .filter(({ did }, index, all) => !did || all.findIndex((other) => other.did === did) === index);
  }

  async function report(
    { since, until = Infinity, ...rest }: z.infer<typeof Question>,
    watcher: Watcher,
  ): Promise<UsageReport> {
    const query = { ...rest, since: since ?? -Infinity, until: Math.min(until, clock.now()) };
    const accounts: UsageReport['accounts'] = [];
    for (const side of ['rented', 'sold'] as const) {
      for (const { kind, namespace, name, party, did } of await accountsOf(side)) {
        const message = `it is not running. See: tender why ${kind.toLowerCase()}/${name} -n ${namespace}`;
        const usage: Usage = party
          ? await readUsage(party, side, query, watcher)
          : { ...tally([], side, query), problems: [{ reason: 'Unreadable', message }] };
        accounts.push({ side, namespace, name, did, ...usage });
      }
    }
    return {
      since: since === undefined ? undefined : timestamp(since),
      until: timestamp(query.until),
      complete: accounts.every(({ problems }) => problems.length === 0),
      accounts,
    };
  }

  return new Hono().post('/usage', async (c) => {
    const question = await readBody(c, Question);
    return linesResponse(async function* (signal) {
      let verified = 0;
      const reading = report(question, { signal, onRental: () => verified++ });
      for (;;) {
        const done = await Promise.race([reading, delay(clock, PROGRESS_INTERVAL, signal)]);
        if (done) return yield { type: 'REPORT', report: done };
        yield { type: 'PROGRESS', verified };
      }
    });
  });
}
