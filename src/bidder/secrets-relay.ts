import { request as httpRequest } from 'node:http';
import { XrpcError } from '../atproto/xrpc.ts';
import { hasReason, TenderError } from '../host/errors.ts';
import type { ComputeVM } from '../kinds/compute-vm.ts';
import { NAME_PATTERN } from '../kinds/names.ts';
import type { Party } from '../market/party.ts';
import { tunnelIdentity } from '../market/tunnel-identity.ts';
import { SECRETS_PATH, SECRETS_PORT } from '../market/workload-identity.ts';
import { exchange, type Http, type HttpReply, type HttpRequest } from '../net/http.ts';
import { TunnelClient } from '../net/tunnel/client.ts';
import { asConnection } from '../net/tunnel/connection.ts';

export interface RelayOptions {
  http: Http;
  /** The Bidder in this workspace that acts as `did`, if it is running. */
  bidderOf(did: string): Party | undefined;
}

interface Call {
  url: string;
  token: string;
  body?: string;
  /** From the requester's grant. Whatever goes wrong with it, the call takes no other way. */
  tunnel?: string;
}

export function forbidden(message: string): XrpcError {
  return new XrpcError(403, 'Forbidden', message);
}

/**
 * Makes a guest's getSecrets call for it, since a guest may have no network. The guest picks only the contract's
 * name: the host is the one that its requester has published, and none of its headers go out.
 */
export async function relaySecretsCall(
  options: RelayOptions,
  vm: ComputeVM,
  { url, token, body, tunnel }: Call,
): Promise<Response> {
  const requester = tunnel ?? vm.spec.contract?.submitEventUrl ?? '';
  const base = URL.canParse(requester) && new URL(requester).origin + SECRETS_PATH;
  if (!base || !url.startsWith(base) || !NAME_PATTERN.test(url.slice(base.length)))
    throw forbidden("only a call for secrets to this guest's own requester is passed on");

  const json = { 'content-type': 'application/json' };
  const headers = { ...json, authorization: `Bearer ${token}` };
  const request = { method: body === undefined ? 'GET' : 'POST', headers, body };
  const asked = tunnel
    ? inTunnel(options, vm, tunnel, new URL(url), request)
    : options.http.request(url, request);
  const reply = await asked.catch((error: unknown) => {
    throw hasReason(error, 'Blocked') ? forbidden(error.message) : error;
  });
  return new Response(reply.body.toString(), { status: reply.status, headers: json });
}

async function inTunnel(
  { http, bidderOf }: RelayOptions,
  { spec: { owner, requester, contract } }: ComputeVM,
  tunnel: string,
  { host, pathname: path }: URL,
  request: HttpRequest,
): Promise<HttpReply> {
  const bidder = bidderOf(owner.did);
  if (!bidder || !contract) throw new TenderError('Unavailable', "the guest's Bidder is not running");
  const target = { url: tunnel, peer: requester.did, receipt: contract.receipt.uri, port: SECRETS_PORT };
  const tunnels = new TunnelClient({ http, identity: tunnelIdentity(bidder), clock: bidder.clock });
  const { method, headers } = request;
  try {
    const connection = asConnection(await tunnels.open(target));
    const options = { method, path, headers: { ...headers, host }, createConnection: () => connection };
    return await exchange(httpRequest(options), request);
  } finally {
    tunnels.close();
  }
}
