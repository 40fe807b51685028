import { messageOf, TenderError } from '../host/errors.ts';

const CODES: Record<string, number> = {
  BadRequest: 400,
  NotFound: 404,
  AlreadyExists: 409,
  Conflict: 409,
  Expired: 410,
  RequestEntityTooLarge: 413,
  UnsupportedMediaType: 415,
  Invalid: 422,
};

/** Kubernetes' Status object. Other reasons than its own mean that the request cannot be met for now. */
export function statusOf(error: unknown) {
  const known = error instanceof TenderError ? error : undefined;
  return {
    apiVersion: 'v1',
    kind: 'Status',
    status: 'Failure',
    code: known ? (CODES[known.reason] ?? 503) : 500,
    reason: known?.reason ?? 'InternalError',
    message: messageOf(error),
    details: { next: known?.next },
  };
}

export function errorResponse(error: unknown): Response {
  const status = statusOf(error);
  return Response.json(status, { status: status.code });
}
