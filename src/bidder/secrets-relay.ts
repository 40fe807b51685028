import { XrpcError } from '../atproto/xrpc.ts';
import { hasReason } from '../host/errors.ts';
import type { ComputeVM } from '../kinds/compute-vm.ts';
import { NAME_PATTERN } from '../kinds/names.ts';
import { SECRETS_PATH } from '../market/workload-identity.ts';
import type { Http } from '../net/http.ts';

export function forbidden(message: string): XrpcError {
  return new XrpcError(403, 'Forbidden', message);
}

/**
 * Makes a guest's getSecrets call for it, since a guest may have no network. The guest picks only the contract's
 * name: the host is the one in its requester's signed accept, and none of its headers go out.
 */
export async function relaySecretsCall(
  http: Http,
  vm: ComputeVM,
  { url, token, body }: { url: string; token: string; body?: string },
): Promise<Response> {
  const requester = vm.spec.contract?.submitEventUrl ?? '';
  const base = URL.canParse(requester) && new URL(requester).origin + SECRETS_PATH;
  if (!base || !url.startsWith(base) || !NAME_PATTERN.test(url.slice(base.length)))
    throw forbidden("only a call for secrets to this guest's own requester is passed on");

  const json = { 'content-type': 'application/json' };
  const headers = { ...json, authorization: `Bearer ${token}` };
  const reply = await http
    .request(url, { method: body === undefined ? 'GET' : 'POST', headers, body })
    .catch((error: unknown) => {
      throw hasReason(error, 'Blocked') ? forbidden(error.message) : error;
    });
  return new Response(reply.body.toString(), { status: reply.status, headers: json });
}
