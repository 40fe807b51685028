import { timestamp } from '../../host/clock.ts';
import type { Migrations } from '../../host/formats.ts';
import type { Log } from '../../host/log.ts';
import { openDatabase, type Server } from '../server.ts';
import { readBody, xrpcApp } from '../xrpc-server.ts';
import { XrpcError } from '../xrpc.ts';
import { createGate, type GateOptions } from './gate.ts';
import { Ledger, LEDGER_TABLES } from './ledger.ts';
import { documentOf, Operation, type Update } from './operation.ts';

const MIGRATIONS: Migrations<'plc.db'> = [LEDGER_TABLES];

/** A did:plc directory. */
export function createPlc({ dir, log, ...options }: GateOptions & { dir: string; log: Log }): Server {
  const db = openDatabase(dir, 'plc', MIGRATIONS);
  const ledger = new Ledger(db, options.clock, createGate(options));

  function history(did: string) {
    const entries = ledger.history(did);
    if (entries.length === 0) throw new XrpcError(404, 'NotFound', 'the DID is not registered');
    return entries;
  }

  function standing(did: string): Operation[] {
    return history(did).flatMap(({ nullified, operation }) => (nullified ? [] : operation));
  }

  function current(did: string): Update {
    const last = standing(did).at(-1);
    if (last?.type !== 'plc_operation') throw new XrpcError(410, 'Gone', 'the DID has been deleted');
    return last;
  }

  const app = xrpcApp(log);
  app.get('/_health', (c) => c.json({ version: 'tender' }));
  app.post('/:did', async (c) => {
    await ledger.submit(c.req.param('did'), await readBody(c, Operation));
    return c.body(null);
  });
  app.get('/:did', (c) => {
    const did = c.req.param('did');
    return c.json(documentOf(did, current(did)), 200, { 'content-type': 'application/did+ld+json' });
  });
  app.get('/:did/data', (c) => {
    const did = c.req.param('did');
    const { verificationMethods, rotationKeys, alsoKnownAs, services } = current(did);
    return c.json({ did, verificationMethods, rotationKeys, alsoKnownAs, services });
  });
  app.get('/:did/log', (c) => c.json(standing(c.req.param('did'))));
  app.get('/:did/log/last', (c) => c.json(standing(c.req.param('did')).at(-1)));
  app.get('/:did/log/audit', (c) => {
    const did = c.req.param('did');
    return c.json(
      history(did).map(({ operation, cid, nullified, createdAt }) => ({
        did,
        operation,
        cid,
        nullified,
        createdAt: timestamp(createdAt),
      })),
    );
  });

  return { fetch: app.fetch, close: () => db.close() };
}
