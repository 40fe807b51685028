import { statusOf } from '../../apiserver/errors.ts';
import { XrpcError } from '../../atproto/xrpc.ts';
import { Outage, TenderError } from '../../host/errors.ts';
import type { Log } from '../../host/log.ts';

/** What the members and their stores throw, under the protocol's names. */
const NAMES: Record<string, [status: number, name: string]> = {
  NotAdmitted: [401, 'Unauthorized'],
  SignInNeeded: [401, 'Unauthorized'],
  IdentityRevoked: [403, 'IdentityRevoked'],
  Invalid: [400, 'InvalidRequest'],
  NotAMachine: [400, 'NotAMachine'],
};

/** What a caller is told of any failure. */
export function refusalOf(error: unknown, log: Log): XrpcError {
  if (error instanceof XrpcError) return error;
  if (error instanceof Outage)
    return new XrpcError(503, 'Unavailable', 'the gateway is waiting for its storage');
  if (!(error instanceof TenderError) || ['Unreachable', 'VaultKey'].includes(error.reason)) {
    log.error({ err: error }, 'cluster request failed');
    return new XrpcError(500, 'InternalError', 'the request could not be served');
  }
  const [status, name] = NAMES[error.reason] ?? [statusOf(error).code, error.reason];
  return new XrpcError(status, name, [error.message, error.next].filter(Boolean).join('. '));
}
