import { Hono } from 'hono';
import { explain } from '../../explain/explain.ts';
import type { Reader, Where } from '../../explain/reader.ts';
import { hasReason, TenderError } from '../../host/errors.ts';
import { KINDS } from '../../kinds/all.ts';
import { MAX_COMPARED, type Reading } from '../../kinds/clocks.ts';
import type { Objects, Plural } from '../../kinds/console.ts';
import type { Kind, Resource } from '../../kinds/kind.ts';
import type { DaemonInfo } from '../../kinds/local-api.ts';
import { Node, NodeClaim } from '../../kinds/node.ts';
import { notFound } from '../../store/revise.ts';
import type { Premises } from '../context.ts';
import { WRITABLE } from '../writable.ts';
import type { Admitted, Caller } from './caller.ts';
import { askDaemon } from './daemon-api.ts';

const SHOWN: Kind[] = [...WRITABLE, Node, NodeClaim];

/** As the command writes, so that each can take back what the other has applied. */
export const AS_USER = { manager: 'tender' };

export function kindOf(plural: string): Kind<Objects[Plural]> {
  const kind = SHOWN.find((each) => each.plural === plural);
  if (kind) return kind as Kind<Objects[Plural]>;
  throw new TenderError('NotFound', `the console shows no "${plural.slice(0, 64)}"`, {
    next: `It shows: ${SHOWN.map((each) => each.plural).join(', ')}.`,
  });
}

/** With a `uid`, another object that has taken the name does not count. */
export async function objectOf<T extends Resource>(
  { store, workspace }: Caller,
  kind: Kind<T>,
  name: string,
  uid?: string,
): Promise<T> {
  const key = { namespace: workspace, name };
  const object = await store.get(kind, key);
  if (!object || (uid && uid !== object.metadata.uid)) throw notFound(kind, key);
  return object;
}

export function forPage<T extends Resource>(object: T): T {
  return { ...object, metadata: { ...object.metadata, managedFields: undefined } };
}

export function objectRoutes(premises: Premises) {
  return new Hono<Admitted>()
    .get('/objects/:plural', async (c) => {
      const { store, workspace } = c.var.caller;
      const { items } = await store.list(kindOf(c.req.param('plural')), { namespace: workspace });
      return c.json({ items: items.map(forPage) });
    })
    .get('/objects/:plural/:name', async (c) => {
      const { plural, name } = c.req.param();
      return c.json(forPage(await objectOf(c.var.caller, kindOf(plural), name)));
    })
    .delete('/objects/:plural/:name', async (c) => {
      const kind = kindOf(c.req.param('plural'));
      if (!WRITABLE.some((each) => each === kind))
        throw new TenderError('Forbidden', `${kind.plural} come and go with their cluster's pods`);
      const { metadata } = await objectOf(c.var.caller, kind, c.req.param('name'), c.req.query('uid'));
      await c.var.caller.store.delete(kind, metadata, { uid: metadata.uid });
      return c.json({});
    })
    .get('/objects/:plural/:name/why', async (c) => {
      const { plural, name } = c.req.param();
      const object = await objectOf(c.var.caller, kindOf(plural), name);
      return c.json({ items: await explain(readerFor(premises, c.var.caller), object) });
    });
}

/** A member's explanation stops at its workspace: the seller's side, replicas and clocks are the operator's. */
function readerFor(premises: Premises, { isOwner, store, workspace }: Caller): Reader {
  return {
    async list<T extends Resource>(plural: string, { namespace, name }: Where = {}) {
      const kind = KINDS.find((each) => each.plural === plural) as Kind<T>;
      try {
        return (await store.list(kind, { namespace: isOwner ? namespace : workspace, name })).items;
      } catch (error) {
        if (isOwner || !hasReason(error, 'Forbidden')) throw error;
        return [];
      }
    },
    pluralOf: async (name) => KINDS.find(({ kind }) => kind === name)?.plural,
    replicas: async () => (isOwner ? (await askDaemon<DaemonInfo>(premises, '/status')).replicas : undefined),
    async clocks(peers) {
      if (!isOwner) return [];
      const body = { peers: [...new Set(peers)].slice(0, MAX_COMPARED) };
      return (await askDaemon<{ items: Reading[] }>(premises, '/clocks', { method: 'POST', body })).items;
    },
  };
}
