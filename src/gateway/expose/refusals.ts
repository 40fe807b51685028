import type { ServerResponse } from 'node:http';
import { TenderError } from '../../host/errors.ts';

// Anyone may read these, so they are fixed texts: an error's own message can name workspaces, bidders and hosts.
const PAGES = {
  NoAddress: [
    404,
    'Nothing is exposed at this address.',
    'It may have been removed, or its machine released.',
  ],
  BadTarget: [400, 'The request has no path.', 'This is no forward proxy.'],
  NotHeld: [503, 'There is no machine behind this address now.', 'It may be on its way. Try again soon.'],
  ClusterNotServing: [503, 'The cluster behind this address is not running.', 'Its owner can start it.'],
  NoService: [503, 'The cluster has no such Service, or it has no such TCP port.', 'Its owner can add it.'],
  NoEndpoints: [503, 'The Service has no ready pod yet.', 'A node may be on its way. Try again soon.'],
  Busy: [503, 'Too many connections are open.', 'Try again soon.'],
  NotListening: [502, 'Nothing listens on the exposed port.', 'Its owner can start a server there.'],
  BadReply: [502, 'The app hung up, or its answer was not HTTP.', 'The exposed port must serve plain HTTP.'],
  NoAnswer: [504, 'The app did not answer in time.', 'Try again later.'],
  Unreachable: [502, 'The gateway cannot reach the machine now.', 'Try again soon.'],
} as const;

export type Refusal = keyof typeof PAGES;

const ALSO: Record<string, Refusal> = { TooManyStreams: 'Busy', Refused: 'NotListening' };

export function refusalFor(error: unknown): Refusal {
  const reason = error instanceof TenderError ? error.reason : '';
  return Object.hasOwn(PAGES, reason) ? (reason as Refusal) : (ALSO[reason] ?? 'Unreachable');
}

/** Answers with a page that says why. An answer that has begun can only be cut off. */
export function refuse(response: ServerResponse, refusal: Refusal): void {
  if (response.headersSent) return void response.destroy();
  const [status, ...lines] = PAGES[refusal];
  const body = `${lines.join('\n')}\n\nTender gateway: ${status} ${refusal}\n`;
  response.writeHead(status, {
    'Content-Type': 'text/plain; charset=utf-8',
    'Content-Length': Buffer.byteLength(body),
    'Cache-Control': 'no-store',
    // The rest of a body is not read.
    Connection: 'close',
    ...(status === 503 && { 'Retry-After': 5 }),
  });
  response.end(body);
}
