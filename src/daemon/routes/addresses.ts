import { type Context, Hono } from 'hono';
import { readBody } from '../../apiserver/body.ts';
import type { Premises } from '../../gateway/context.ts';
import { TenderError } from '../../host/errors.ts';
import { exposed } from '../../kinds/address.ts';
import { origin } from '../../kinds/component.ts';
import { Requester } from '../../kinds/parties.ts';

/** What `tender expose` calls. With `?gateway=URL` it asks that gateway, as the workspace's account. */
export function addressRoutes({
  runtime: { store },
  requesterOf,
}: Pick<Premises, 'runtime' | 'requesterOf'>) {
  async function addressesOf(c: Context) {
    const [workspace = '', gateway] = [c.req.param('workspace'), c.req.query('gateway')];
    if (gateway === undefined) {
      const [{ Addresses }, { baseIn }] = await Promise.all([
        import('../../gateway/expose/addresses.ts'),
        import('../../gateway/expose/home.ts'),
      ]);
      return new Addresses({ store, workspace }, await baseIn(store));
    }
    if (!origin.safeParse(gateway).success) {
      throw new TenderError('Invalid', `"${gateway}" is not the address of a gateway`, {
        next: 'Give an http(s) URL with no path, such as https://gateway.example',
      });
    }
    const { RemoteAddresses } = await import('../../gateway/expose/remote.ts');
    const { account } = (await requesterOf(workspace)).party;
    const { items } = await store.list(Requester, { namespace: workspace });
    return new RemoteAddresses(gateway, account, items.find(({ spec }) => !spec.suspend)?.spec.caBundle);
  }

  return new Hono()
    .basePath('/workspaces/:workspace/addresses')
    .get('/', async (c) => c.json({ items: await (await addressesOf(c)).list() }))
    .post('/', async (c) => c.json(await (await addressesOf(c)).add(await readBody(c, exposed))))
    .post('/remove', async (c) => {
      await (await addressesOf(c)).remove(await readBody(c, exposed));
      return c.json({});
    });
}
