import { Hono } from 'hono';
import { readJson } from '../../apiserver/body.ts';
import * as z from '../../host/zod.ts';
import { addSshKey, listSshKeys, removeSshKey } from '../../market/ssh-keys.ts';
import type { Premises } from '../context.ts';
import type { Admitted, Caller } from './caller.ts';

const claim = z.strictObject({ key: z.string(), name: z.string().optional() });

export function keyRoutes(premises: Premises) {
  const partyOf = async ({ workspace }: Caller) => (await premises.requesterOf(workspace)).party;
  return new Hono<Admitted>()
    .get('/keys', async (c) => c.json({ items: await listSshKeys(await partyOf(c.var.caller)) }))
    .post('/keys', async (c) => {
      const { key, name } = await readJson(c, claim);
      return c.json(await addSshKey(await partyOf(c.var.caller), key, name));
    })
    .delete('/keys/:id', async (c) => {
      await removeSshKey(await partyOf(c.var.caller), c.req.param('id'));
      return c.json({});
    });
}
