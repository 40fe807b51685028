import type { MiddlewareHandler } from 'hono';
import { errorResponse } from '../../apiserver/errors.ts';
import { TenderError } from '../../host/errors.ts';

export interface Ask {
  method: string;
  header(name: string): string | undefined;
}

export interface GuardOptions {
  /** A link or a redirect from any site may open it as a page. */
  navigable?: boolean;
}

/**
 * Why a request must not be served, unless a page of `origin` made it, or no browser did. SameSite cookies are not
 * enough: another port of the host, or an exposed guest on a sibling name, is the same site.
 */
export function refusalOf(
  origin: string,
  ask: Ask,
  { navigable }: GuardOptions = {},
): TenderError | undefined {
  const next = `Open ${origin}`;
  // A name that was made to resolve to our address has pages of its own, and they pass every other check.
  if (ask.header('host')?.toLowerCase() !== new URL(origin).host)
    return new TenderError('Forbidden', 'the console is not served under this name', { next });
  const opensPage =
    ask.method === 'GET' &&
    ask.header('sec-fetch-mode') === 'navigate' &&
    ask.header('sec-fetch-dest') === 'document';
  if (navigable && opensPage) return undefined;
  const isOwn =
    (ask.header('origin') ?? origin) === origin &&
    ['same-origin', 'none'].includes(ask.header('sec-fetch-site') ?? 'none');
  return isOwn
    ? undefined
    : new TenderError('Forbidden', "another site's page may not call the console", { next });
}

export function sameOrigin(origin: string, options?: GuardOptions): MiddlewareHandler {
  return async (c, next) => {
    const refusal = refusalOf(origin, c.req, options);
    return refusal ? errorResponse(refusal) : next();
  };
}
