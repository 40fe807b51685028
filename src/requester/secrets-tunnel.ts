import { duplexPair } from 'node:stream';
import type { Cache } from '../control/cache.ts';
import { TenderError } from '../host/errors.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import { tunnelIdentity } from '../market/tunnel-identity.ts';
import { receiptUri } from '../market/uris.ts';
import { SECRETS_PORT } from '../market/workload-identity.ts';
import { siteServer } from '../net/listen.ts';
import { type TunnelServer, tunnelServer } from '../net/tunnel/server.ts';
import type { RequesterOptions } from './context.ts';

/** Lets the bidder of a contract with secrets speak HTTP to `answer`, unseen by whatever lies between the two. */
export function secretsTunnel(
  { party, runtime }: RequesterOptions,
  contracts: Cache<ComputeContract>,
  answer: (request: Request, peer: string) => Response | Promise<Response>,
): TunnelServer {
  // By where the receipt will be, since the guest can call before we have read it.
  const withReceipt = contracts.index(({ status: { grant, contract } }) =>
    grant && contract?.winner && contract.accept
      ? receiptUri(contract.winner.did, contract.accept)
      : undefined,
  );
  return tunnelServer({
    ...runtime,
    identity: tunnelIdentity(party),
    async connect(peer, receipt, port) {
      if (port !== SECRETS_PORT || withReceipt(receipt)[0]?.status.contract?.winner?.did !== peer)
        throw new TenderError('NotHeld', 'the requester has no secrets for you under that receipt');
      const [near, far] = duplexPair();
      near.once('close', () => far.destroy());
      far.once('close', () => far.writableFinished || near.destroy());
      siteServer({ fetch: (request) => answer(request, peer) }).accept(far);
      return near;
    },
  });
}
