import { messageOf, TenderError } from '../../host/errors.ts';
import type { Log } from '../../host/log.ts';
import { printable } from '../../host/printable.ts';

/** One line for the person at the client. Much of it comes from peers, who must not steer their terminal. */
export const lineOf = (text: string) => `tender: ${printable(text).slice(0, 1000)}`;

/** Of a failure that was not foreseen, only the log is told. */
export function explain(error: unknown, log: Log): string {
  if (error instanceof TenderError) return sentences(error.message, error.next);
  log.error({ error: messageOf(error) }, 'ssh connection failed');
  return 'the gateway failed. Its log says why.';
}

export const sentences = (...parts: (string | undefined)[]) => parts.filter(Boolean).join('. ');
