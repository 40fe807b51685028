import type { MiddlewareHandler } from 'hono';
import { bodyLimit } from 'hono/body-limit';

/** Hono's limiter turns each body into a web stream, which is slow. Only a body of undeclared length needs that. */
export function limitBody(maxSize: number, onError: () => Response): MiddlewareHandler {
  const limitStream = bodyLimit({ maxSize, onError });
  return (c, next) => {
    const fits = !c.req.header('transfer-encoding') && Number(c.req.header('content-length') ?? 0) <= maxSize;
    return fits ? next() : limitStream(c, next);
  };
}
