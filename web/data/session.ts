import type { Identity, Session } from '../../src/kinds/console.ts';
import { call } from './api.ts';
import { useValue, Value } from './value.ts';

export const session = new Value<Session | undefined>(undefined);

/** Asks who is signed in. Call it after signing in or out, or for fresh figures of quotas. */
export async function refreshSession(): Promise<Session> {
  const now = await call('GET /session', { signal: AbortSignal.timeout(15_000) });
  session.set(now);
  return now;
}

/** For the pages inside the shell, which is drawn only while someone is signed in. */
export function useSession(): Session & Identity {
  const now = useValue(session);
  if (!now?.signedIn) throw new Error('nobody is signed in');
  return now;
}
