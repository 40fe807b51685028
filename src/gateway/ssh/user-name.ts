import { Handle } from '../../atproto/syntax.ts';
import { TenderError } from '../../host/errors.ts';
import { DID_PATTERN, DNS_LABEL_PATTERN } from '../../kinds/names.ts';
import { formatSeconds, parseDuration } from '../../kinds/quantity.ts';

/** What a login asks for. */
export interface Wish {
  /** A handle or a DID. */
  who: string;
  /** Of a machine that is kept between logins. */
  name?: string;
  keepSeconds?: number;
}

/** Reads `HANDLE`, `HANDLE+NAME` or `HANDLE+NAME+IDLE`. */
export function parseUserName(text: string, maxKeepSeconds: number): Wish {
  const [account = '', name, idle, ...more] = text.split('+');
  const who = DID_PATTERN.test(account) ? account : Handle.safeParse(account.replace(/^@/, '')).data;
  if (!who) throw misread('the user name is not a handle or a DID');
  if (more.length > 0) throw misread('the user name has more than three parts');
  if (name === undefined) return { who };
  if (!DNS_LABEL_PATTERN.test(name))
    throw misread('a machine\'s name has up to 63 lower-case letters, digits and "-"');
  if (idle === undefined) return { who, name };
  // A bare number would be read as seconds, which few would mean.
  const keepSeconds = /\d$/.test(idle) ? undefined : parseDuration(idle);
  if (!keepSeconds) throw misread('the idle time is not one such as 90s, 30m or 2h');
  if (keepSeconds <= maxKeepSeconds) return { who, name, keepSeconds };
  throw new TenderError(
    'Invalid',
    `this gateway keeps an idle machine for at most ${formatSeconds(maxKeepSeconds)}`,
    {
      next: 'Ask for less.',
    },
  );
}

const misread = (message: string) =>
  new TenderError('Invalid', message, {
    next: 'Log in as HANDLE, HANDLE+NAME or HANDLE+NAME+IDLE, such as alice.example.com+dev+30m.',
  });
