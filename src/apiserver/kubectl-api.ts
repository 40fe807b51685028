import { Hono, type MiddlewareHandler } from 'hono';
import type { Runtime } from '../control/runtime.ts';
import { KINDS } from '../kinds/all.ts';
import { Cluster } from '../kinds/cluster.ts';
import { ComputeContract } from '../kinds/compute-contract.ts';
import { EphemeralInfra, Infra } from '../kinds/infra.ts';
import { Bidder, Requester } from '../kinds/parties.ts';
import type { SqliteStore } from '../store/sqlite-store.ts';
import { createApiServer } from './apiserver.ts';
import { Namespace, Namespaces } from './namespaces.ts';
import { openApiRoutes } from './openapi.ts';

/** What rents goes first, since releasing a machine takes the parties and all that they keep. */
const EMPTYING_ORDER = [[Cluster], [Infra, EphemeralInfra], [ComputeContract], [Requester, Bidder], KINDS];

/** The embedded store with all that kubectl asks for beside objects. Every request passes `authenticate` first. */
export function kubectlApi(runtime: Runtime & { store: SqliteStore }, authenticate: MiddlewareHandler) {
  const kinds = [...KINDS, Namespace];
  const namespaces = new Namespaces(runtime, EMPTYING_ORDER, () => runtime.store.workspaces());
  const first = new Hono()
    .use(authenticate)
    .use('/api/v1/namespaces', namespaces.prepare)
    .use('/api/v1/namespaces/:name', namespaces.prepare)
    .route('/', openApiRoutes(kinds));
  return { app: createApiServer(runtime, kinds, first), controller: namespaces.controller };
}
