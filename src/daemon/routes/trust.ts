import { type Context, Hono } from 'hono';
import { readBody } from '../../apiserver/body.ts';
import { atUri } from '../../atproto/records.ts';
import { TenderError } from '../../host/errors.ts';
import * as z from '../../host/zod.ts';
import { origin } from '../../kinds/component.ts';
import { DEFAULT_WORKSPACE } from '../../kinds/names.ts';
import { didYouMean } from '../../manifests/suggest.ts';
import { NSID } from '../../market/nsid.ts';
import type { Party } from '../../market/party.ts';
import { configuredPolicy } from '../../market/policies.ts';
import { listRelays, relaysOf } from '../../market/relays.ts';
import { removeVouch, vouch } from '../../market/vouch.ts';
import { survey, type SurveyOptions } from '../../requester/survey.ts';
import type { Components } from '../components.ts';
import type { Markets } from '../markets.ts';
import { requesterIn } from '../unserved.ts';
import { didOf } from './who.ts';

const Relays = z.strictObject({ items: z.array(origin).max(16) });

/** What `tender vouch`, `relays` and `bidders` call. */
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
    const names = components.bidder.running().map(({ object }) => object.metadata.name);
    throw new TenderError('NotFound', `no bidder named "${as}" is running`, {
      next: didYouMean(as, names, 'See: tender get bidders'),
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
    .on(['PUT', 'DELETE'], '/workspaces/:workspace/vouches/:who', async (c) => {
      const party = await voucherOf(c);
      const subject = await didOf(party, c.req.param('who'));
      const isAdding = c.req.method === 'PUT';
      const warning = await slipIn(party, subject, isAdding).catch(() => undefined);
      await (isAdding ? vouch : removeVouch)(party, subject);
      for (const { instance } of components.gateway.running()) instance.roster.reviewAll();
      return c.json({ voucher: party.did, subject, warning });
    })
    .on(['GET', 'PUT'], '/workspaces/:workspace/relays', async (c) => {
      const { party } = await requesterIn(c.req.param('workspace'), components, market);
      if (c.req.method === 'PUT') await listRelays(party, (await readBody(c, Relays)).items);
      return c.json({ items: await relaysOf(party, party.did) });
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

/** A mistyped DID would otherwise pass for a vouch made, or for one taken back. */
async function slipIn({ did, directory, repos }: Party, subject: string, isAdding: boolean) {
  if (isAdding) {
    const isKnown = !subject.startsWith('did:plc:') || (await directory.resolve(subject));
    return isKnown ? undefined : `the directory does not know ${subject}. Check its spelling.`;
  }
  const record = await repos.get(atUri(did, NSID.vouch, subject));
  return record ? undefined : 'there was no such vouch. Check the spelling.';
}
