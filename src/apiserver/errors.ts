import { messageOf, TenderError } from '../host/errors.ts';

const CODES: Record<string, number> = {
  BadRequest: 400,
  Unauthorized: 401,
  Forbidden: 403,
  NotAdmitted: 403,
  OverQuota: 403,
  NotFound: 404,
  MethodNotAllowed: 405,
  AlreadyExists: 409,
  Conflict: 409,
  Expired: 410,
  RequestEntityTooLarge: 413,
  UnsupportedMediaType: 415,
  Invalid: 422,
  TooManyRequests: 429,
};

/**
 * Kubernetes' Status object. Other reasons than its own mean that the request cannot be met for now.
 * An error whose cause has `details`, as a Status does, passes them on.
 */
export function statusOf(error: unknown) {
  const known = error instanceof TenderError ? error : undefined;
  const { details } = (known?.cause ?? {}) as { details?: object };
  return {
    apiVersion: 'v1',
    kind: 'Status',
    metadata: {},
    status: 'Failure',
    code: known ? (CODES[known.reason] ?? 503) : 500,
    reason: known?.reason ?? 'InternalError',
    message: messageOf(error),
    details: { ...details, next: known?.next },
  };
}

export function errorResponse(error: unknown): Response {
  const status = statusOf(error);
  return Response.json(status, { status: status.code });
}
