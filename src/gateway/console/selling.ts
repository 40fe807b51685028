import { Hono, type MiddlewareHandler } from 'hono';
import { readJson } from '../../apiserver/body.ts';
import { timestamp } from '../../host/clock.ts';
import { TenderError } from '../../host/errors.ts';
import * as z from '../../host/zod.ts';
import { Bid } from '../../kinds/bid.ts';
import type { Failure, Usage } from '../../kinds/console.ts';
import { Bidder } from '../../kinds/parties.ts';
import type { Sales } from '../../kinds/sales.ts';
import type { UsageReport } from '../../market/usage-reader.ts';
import type { Premises } from '../context.ts';
import type { Admitted, Caller } from './caller.ts';
import { askDaemon, callDaemon, errorFrom } from './daemon-api.ts';
import { AS_USER } from './objects.ts';

type UsageEnd = { type: 'REPORT'; report: UsageReport } | { type: 'ERROR'; object: Failure };

export function expectOwner({ isOwner }: Caller): void {
  if (!isOwner) throw new TenderError('Forbidden', "what this host sells is for its operator's eyes");
}

export function salesOf(premises: Premises): Promise<Sales> {
  return askDaemon(premises, '/sales?handles=true');
}

const forOwner: MiddlewareHandler<Admitted> = (c, next) => {
  expectOwner(c.var.caller);
  return next();
};

export function sellingRoutes(premises: Premises) {
  return new Hono<Admitted>()
    .get('/sales', forOwner, async (c) => c.json(await salesOf(premises)))
    .post('/sales/:namespace/:name/evict', forOwner, async (c) => {
      const [key, { store }] = [c.req.param(), c.var.caller];
      const release = { requestedAt: timestamp(premises.runtime.clock.now()) };
      if (!(await store.get(Bid, key))?.spec.release)
        await store.patch(Bid, key, { spec: { release } }, AS_USER);
      return c.json({});
    })
    .patch('/bidders/:namespace/:name', forOwner, async (c) => {
      const { drained } = await readJson(c, z.strictObject({ drained: z.boolean() }));
      const spec = { suspendParticipation: drained || null };
      await c.var.caller.store.patch(Bidder, c.req.param(), { spec }, AS_USER);
      return c.json({});
    })
    .post('/usage', forOwner, async (c) => {
      const body = await readJson(c, z.unknown());
      const lines = await (await callDaemon(premises, '/usage', { method: 'POST', body })).text();
      const end = JSON.parse(lines.trimEnd().split('\n').at(-1) ?? '') as UsageEnd;
      if (end.type === 'ERROR') throw errorFrom(end.object);
      return c.json(end.report satisfies Usage);
    });
}
