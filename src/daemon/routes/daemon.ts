import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { Hono } from 'hono';
import { readBody } from '../../apiserver/body.ts';
import { statusOf } from '../../apiserver/errors.ts';
import { linesResponse } from '../../apiserver/lines.ts';
import type { Runtime } from '../../control/runtime.ts';
import { outlasting, TenderError } from '../../host/errors.ts';
import { splice } from '../../host/streams.ts';
import * as z from '../../host/zod.ts';
import { ComputeContract } from '../../kinds/compute-contract.ts';
import { expectMachine } from '../../kinds/contract-phase.ts';
import { type DaemonInfo, LOCAL_API, STREAM_PROTOCOL } from '../../kinds/local-api.ts';
import { parseBundle } from '../../kinds/secret-bundle.ts';
import { upRequest } from '../../kinds/settings.ts';
import { auditChain } from '../../market/audit.ts';
import { collectChain } from '../../market/chain.ts';
import { refuseUpgrade, type Site } from '../../net/listen.ts';
import { notFound } from '../../store/revise.ts';
import type { Components } from '../components.ts';
import type { Lifetime } from '../lifetime.ts';
import type { Markets } from '../markets.ts';
import type { Sessions } from '../sessions.ts';
import { requesterIn } from '../unserved.ts';

export interface Parts {
  runtime: Runtime;
  components: Components;
  market: Markets;
  sessions: Sessions;
  lifetime: Lifetime;
  info(): DaemonInfo;
}

const PORT_PATH = new RegExp(
  `^${LOCAL_API}/workspaces/([^/]+)/contracts/([^/]+)/ports/(\\d+)(?:\\?uid=(.*))?$`,
);

/** What the daemon serves beside objects: itself, and what only a Requester's keys can do. */
export function daemonRoutes({ runtime, components, market, sessions, lifetime, info }: Parts): {
  app: Hono;
  upgrade: Site['upgrade'];
} {
  const requesterOf = (workspace = '') => requesterIn(workspace, components, market);

  async function contractAt(namespace = '', name = '', uid?: string): Promise<ComputeContract> {
    const contract = await runtime.store.get(ComputeContract, { namespace, name });
    if (contract && contract.metadata.uid === (uid ?? contract.metadata.uid)) return contract;
    throw notFound(ComputeContract, { namespace, name });
  }

  const app = new Hono()
    .get('/status', async (c) => c.json({ ...info(), components: await components.list() }))
    .post('/up', async (c) => {
      await market.arrange(await readBody(c, upRequest));
      lifetime.pin();
      return c.json(info());
    })
    .post('/down', async (c) => {
      lifetime.end(await readBody(c, z.strictObject({ keep: z.boolean() })));
      // The reply ends with the process, which tells the client that it has gone.
      return linesResponse(() => ({
        [Symbol.asyncIterator]: () => ({ next: () => new Promise<never>(() => {}) }),
      }));
    })
    .get('/sessions/:id', (c) => linesResponse((gone) => sessions.attend(c.req.param('id'), gone)))
    .get('/workspaces/:workspace/ssh-key', async (c) =>
      c.json((await requesterOf(c.req.param('workspace'))).sshKey),
    )
    .get('/workspaces/:workspace/contracts/:name/records', async (c) => {
      const { workspace, name } = c.req.param();
      const { rfp, ...refs } = (await contractAt(workspace, name)).status.contract ?? {};
      if (!rfp)
        throw new TenderError('NoRecords', `the contract "${name}" has published nothing`, {
          next: `See: tender why contract/${name}`,
        });
      return c.json(await collectChain((await requesterOf(workspace)).party, { rfp, ...refs }));
    })
    .put('/workspaces/:workspace/contracts/:name/secrets', async (c) => {
      const { workspace, name } = c.req.param();
      const contract = await contractAt(workspace, name, c.req.query('uid'));
      const files = parseBundle(await c.req.text());
      await outlasting(async () => (await requesterOf(workspace)).deposit(contract, files), c.req.raw.signal);
      return c.json({});
    })
    .post('/workspaces/:workspace/audit', async (c) => {
      const { bindings } = (await requesterOf(c.req.param('workspace'))).party;
      return c.json(await auditChain(await readBody(c, z.unknown()), { bindings }));
    });

  async function dial({ url = '', headers }: IncomingMessage): Promise<Duplex> {
    const [, workspace, name, digits, uid] = PORT_PATH.exec(url) ?? [];
    const port = Number(digits);
    if (headers.upgrade !== STREAM_PROTOCOL || !(port >= 1 && port <= 65_535)) {
      throw new TenderError(
        'BadRequest',
        `expected an upgrade to ${STREAM_PROTOCOL}, at a port from 1 to 65535`,
      );
    }
    const contract = await contractAt(workspace, name, uid);
    expectMachine(contract);
    return (await requesterOf(workspace)).dial(contract, port);
  }

  function upgrade(request: IncomingMessage, socket: Duplex, head: Buffer): void {
    dial(request).then(
      (stream) => {
        if (socket.destroyed) return void stream.destroy();
        socket.write(
          `HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: ${STREAM_PROTOCOL}\r\n\r\n`,
        );
        socket.unshift(head);
        splice(socket, stream);
      },
      (error: unknown) => refuseUpgrade(socket, statusOf(error).code, statusOf(error)),
    );
  }

  return { app, upgrade };
}
