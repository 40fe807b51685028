import type { Context, Hono } from 'hono';
import { readBody, xrpcApp } from '../atproto/xrpc-server.ts';
import { XrpcError } from '../atproto/xrpc.ts';
import type { Controller } from '../control/controller.ts';
import { timestamp } from '../host/clock.ts';
import * as z from '../host/zod.ts';
import { ComputeContract } from '../kinds/compute-contract.ts';
import { isUnwanted } from '../kinds/contract-phase.ts';
import { verifyGuestToken } from '../market/guest-token.ts';
import { SECRETS_PATH } from '../market/workload-identity.ts';
import type { TunnelServer } from '../net/tunnel/server.ts';
import type { Bundles } from './bundles.ts';
import type { RequesterOptions } from './context.ts';
import { memberMark } from './guest-secrets.ts';
import { secretsTunnel } from './secrets-tunnel.ts';
import type { Status } from './transitions.ts';

const Complaint = z.object({ problem: z.string().min(1).max(1000) });

/**
 * Hands a contract's files to its guest, on `site` and inside the tunnels of the server that it returns. A POST, which
 * Tender adds to the protocol, says why they were of no use.
 */
export function serveSecrets(
  site: Hono,
  options: RequesterOptions,
  controller: Controller<ComputeContract>,
  bundles: Bundles,
): TunnelServer {
  const { party, runtime, object } = options;
  const { store, clock } = runtime;
  const app = xrpcApp(runtime.log);

  /** From the store, since a cache could still show a contract that has ended. */
  async function living(name: string, uid?: string): Promise<ComputeContract> {
    const contract = await store.get(ComputeContract, { namespace: object.metadata.namespace, name });
    if (contract?.spec.secretsRef && contract.metadata.uid === (uid ?? contract.metadata.uid)) {
      const { release, expiresAt = '' } = contract.status;
      const over = release || isUnwanted(contract) || Date.parse(expiresAt) <= clock.now();
      if (!over) return contract;
    }
    throw new XrpcError(404, 'NotFound', 'no living contract of that name has secrets');
  }

  async function contractOfCaller(c: Context): Promise<ComputeContract> {
    const { metadata, status } = await living(
      c.req.param('name')?.slice(memberMark(object.metadata).length) ?? '',
    );
    // Until its receipt, a winner could take the secrets and then refuse the accept.
    if (!status.grant || !status.contract?.receipt)
      throw new XrpcError(503, 'NotReady', 'the contract has no receipt yet');
    // An ingress in front of the issuer could swap its keys and sign a token of its own. It cannot pass for the bidder.
    if (status.grant.tunnel && (!c.env?.peer || c.env.peer !== status.contract.winner?.did))
      throw new XrpcError(
        403,
        'TunnelRequired',
        "these secrets go only through a tunnel from the contract's bidder",
      );
    await verifyGuestToken(party, c.req.header('authorization'), status.grant);
    // The issuer's keys may have been long in coming.
    return living(metadata.name, metadata.uid);
  }

  async function note({ metadata }: ComputeContract, status: Partial<Status>): Promise<void> {
    const how = { manager: `${controller.manager}-secrets`, subresource: 'status' } as const;
    await store.patch(ComputeContract, metadata, { metadata: { uid: metadata.uid }, status }, how);
  }

  app.get(`${SECRETS_PATH}:name`, async (c) => {
    const contract = await contractOfCaller(c);
    const { files } = await bundles.read(contract);
    if (!files) throw new XrpcError(503, 'NotReady', 'the secrets are not set');
    // Stored before the reply, so that no crash can leave a guest ready and this unsaid.
    if (!contract.status.secretsFetchedAt) await note(contract, { secretsFetchedAt: timestamp(clock.now()) });
    return c.json(files, 200, { 'cache-control': 'no-store' });
  });

  app.post(`${SECRETS_PATH}:name`, async (c) => {
    const { problem } = await readBody(c, Complaint);
    const contract = await contractOfCaller(c);
    if (contract.status.phase !== 'Held') await note(contract, { secretsError: problem });
    controller.wake(contract.metadata);
    return c.json({ ok: true });
  });

  site.all(`${SECRETS_PATH}:name`, (c) => app.fetch(c.req.raw));
  return secretsTunnel(options, controller.cache, (request, peer) => app.fetch(request, { peer }));
}
