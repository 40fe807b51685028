import { type Context, Hono } from 'hono';
import { TenderError } from '../host/errors.ts';
import { DEFAULT_WORKSPACE } from '../kinds/names.ts';
import type { Party } from '../market/party.ts';
import { configuredPolicy } from '../market/policies.ts';
import { removeVouch, vouch } from '../market/vouch.ts';
import { survey, type SurveyOptions } from '../requester/survey.ts';
import { associationRoutes } from './association-routes.ts';
import type { Components } from './components.ts';
import type { Markets } from './markets.ts';
import { requesterIn } from './unserved.ts';
import { didOf } from './who.ts';

/** What `tender vouch`, `tender associate` and `tender bidders` call. */
export function trustRoutes(components: Components, market: Markets): Hono {
  async function voucherOf(c: Context): Promise<Party> {
    const [workspace = '', as] = [c.req.param('workspace'), c.req.query('as')];
    if (as === undefined) return (await requesterIn(workspace, components, market)).party;
    const bidder = components.bidder
      .running()
      .find(
        ({ object: { metadata }, instance }) =>
          instance.party.did === as || (metadata.namespace === workspace && metadata.name === as),
      );
    if (bidder) return bidder.instance.party;
    throw new TenderError('NotFound', `no bidder named "${as}" is running`, {
      next: 'See: tender get bidders',
    });
  }

  function ownBidders(): SurveyOptions['own'] {
    return new Map(
      components.bidder.running().map(({ object: { metadata, spec }, instance }) => {
        const as = metadata.namespace === DEFAULT_WORKSPACE ? metadata.name : undefined;
        return [instance.party.did, { name: metadata.name, as, policy: configuredPolicy(spec) }];
      }),
    );
  }

  return new Hono()
    .route('/', associationRoutes(components, market))
    .on(['PUT', 'DELETE'], '/workspaces/:workspace/vouches/:who', async (c) => {
      const party = await voucherOf(c);
      const subject = await didOf(party, c.req.param('who'));
      await (c.req.method === 'PUT' ? vouch : removeVouch)(party, subject);
      return c.json({ voucher: party.did, subject });
    })
    .get('/workspaces/:workspace/bidders', async (c) => {
      const workspace = c.req.param('workspace');
      const { party } = await requesterIn(workspace, components, market);
      const {
        iroh,
        bidderDIDs = [],
        relayRefs = [],
      } = components.requester.running(workspace)[0]?.object.spec ?? {};
      const relays = (await components.list()).filter(
        ({ kind, metadata }) => kind === 'Relay' && metadata.namespace === workspace,
      );
      const down: string[] = [];
      const relayUrls = relayRefs.flatMap((ref) => {
        if ('url' in ref) return ref.url;
        const url = relays.find(({ metadata }) => metadata.name === ref.name)?.status.endpoint;
        if (!url) down.push(`the relay "${ref.name}" is not running`);
        return url ?? [];
      });
      const { items, warnings } = await survey({
        party,
        bidderDids: bidderDIDs,
        iroh: iroh !== undefined,
        relayUrls,
        own: ownBidders(),
      });
      return c.json({ items, warnings: [...down, ...warnings] });
    });
}
