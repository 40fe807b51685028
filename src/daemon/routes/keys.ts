import { type Context, Hono } from 'hono';
import { readBody } from '../../apiserver/body.ts';
import * as z from '../../host/zod.ts';
import { addSshKey, listSshKeys, removeSshKey } from '../../market/ssh-keys.ts';
import type { Components } from '../components.ts';
import type { Markets } from '../markets.ts';
import { requesterIn } from '../unserved.ts';

const NewKey = z.strictObject({ key: z.string(), name: z.string().optional() });

/** What `tender keys` calls. */
export function keyRoutes(components: Components, market: Markets): Hono {
  const ownerOf = async (c: Context) =>
    (await requesterIn(c.req.param('workspace') ?? '', components, market)).party;
  const path = '/workspaces/:workspace/keys';

  return new Hono()
    .get(path, async (c) => c.json({ items: await listSshKeys(await ownerOf(c)) }))
    .post(path, async (c) => {
      const [{ key, name }, owner] = await Promise.all([readBody(c, NewKey), ownerOf(c)]);
      return c.json({ ...(await addSshKey(owner, key, name)), did: owner.did });
    })
    .delete(path, async (c) => c.json(await removeSshKey(await ownerOf(c), c.req.query('which') ?? '')));
}
