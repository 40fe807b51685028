import { Hono } from 'hono';
import { readJson } from '../../apiserver/body.ts';
import { exposed } from '../../kinds/address.ts';
import type { Premises } from '../context.ts';
import { Addresses } from '../expose/addresses.ts';
import { baseIn } from '../expose/home.ts';
import type { Admitted, Caller, Door } from './caller.ts';

export function addressRoutes({ runtime }: Premises, { gateway }: Door) {
  const of = async (caller: Caller) => new Addresses(caller, await baseIn(runtime.store, gateway?.url));
  return new Hono<Admitted>()
    .get('/addresses', async (c) => c.json({ items: await (await of(c.var.caller)).list() }))
    .post('/addresses', async (c) => c.json(await (await of(c.var.caller)).add(await readJson(c, exposed))))
    .post('/addresses/remove', async (c) => {
      await (await of(c.var.caller)).remove(await readJson(c, exposed));
      return c.json({});
    });
}
