import { Hono } from 'hono';
import { readBody } from '../../apiserver/body.ts';
import { SECOND, timestamp } from '../../host/clock.ts';
import { messageOf, TenderError } from '../../host/errors.ts';
import * as z from '../../host/zod.ts';
import type { Association } from '../../kinds/survey.ts';
import { disown, endorse, nameOperator } from '../../market/associate.ts';
import { readerOf } from '../../market/association-reader.ts';
import { walk } from '../../market/association.ts';
import type { Party } from '../../market/party.ts';
import type { Components } from '../components.ts';
import type { Markets } from '../markets.ts';
import { requesterIn } from '../unserved.ts';
import { didOf } from './who.ts';

const CENTURY_SECONDS = 100 * 365 * 86_400;

const Request = z.object({
  agent: z.string(),
  operator: z.string(),
  expiresInSeconds: z.int().positive().optional(),
  remove: z.boolean().default(false),
  token: z.string().max(256).optional(),
});

/** What `tender associate` calls. It writes the halves whose accounts this daemon holds. */
export function associationRoutes(components: Components, market: Markets): Hono {
  return new Hono().post('/workspaces/:workspace/associations', async (c) => {
    const workspace = c.req.param('workspace');
    const { expiresInSeconds, remove, token, ...named } = await readBody(c, Request);
    const { party: me } = await requesterIn(workspace, components, market);
    const bidders = components.bidder.running();
    const resolve = async (who: string): Promise<{ did: string; party?: Party }> => {
      const own = bidders.find(
        ({ object: { metadata } }) => metadata.namespace === workspace && metadata.name === who,
      );
      const did = who === 'me' ? me.did : (own?.instance.party.did ?? (await didOf(me, who)));
      if (!remove && !(await me.directory.resolve(did)))
        throw new TenderError('NotFound', `the directory does not know ${did}`, {
          next: 'Check its spelling.',
        });
      return {
        did,
        party: [me, ...bidders.map(({ instance }) => instance.party)].find((each) => each.did === did),
      };
    };
    const [agent, operator] = await Promise.all([resolve(named.agent), resolve(named.operator)]);

    if (agent.did === operator.did)
      refuse('the agent and the operator are one account', 'Name two accounts.');
    if (!agent.party && !operator.party)
      refuse('neither account is yours', 'Run this where one of them is signed in. Yours is called "me".');
    if (expiresInSeconds && (remove || !operator.party))
      refuse(
        'only the operator can set an expiry, and only on a grant that it makes',
        'Leave out --expires.',
      );

    if ((expiresInSeconds ?? 0) > CENTURY_SECONDS)
      refuse('a grant can expire in at most 100 years', 'For one that never does, leave out --expires.');

    const now = me.clock.now();
    const expiresAt = expiresInSeconds ? timestamp(now + expiresInSeconds * SECOND) : undefined;
    // The agent's half is the likelier to be refused, so it is made first and removed last.
    if (operator.party && remove) await disown(operator.party, agent.did);
    if (agent.party) await nameOperator(agent.party, operator.did, { isNamed: !remove, token });
    if (operator.party && !remove) await endorse(operator.party, agent.did, expiresAt);

    const { ancestors, errors } = await walk(readerOf(me, c.req.raw.signal), agent.did, { now, maxDepth: 1 });
    const edge = ancestors.find(({ did }) => did === operator.did);
    return c.json({
      agent: agent.did,
      operator: operator.did,
      wrote: [...(agent.party ? ['agent' as const] : []), ...(operator.party ? ['operator' as const] : [])],
      holds: edge !== undefined,
      expiresAt: edge?.expiresAt === undefined ? undefined : timestamp(edge.expiresAt),
      warning: errors.length > 0 ? `the other half could not be checked: ${messageOf(errors[0])}` : undefined,
    } satisfies Association);
  });
}

function refuse(message: string, next: string): never {
  throw new TenderError('BadRequest', message, { next });
}
