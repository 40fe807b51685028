import { readFileSync } from 'node:fs';
import type { Home } from '../host/home.ts';

type Seat = { membership: { did: string } } | undefined;

/** What `market.json` says, for the wording of messages. It is the daemon that checks the file. */
export function storedStanding(home: Home): { isLocal: boolean; accounts: string[] } {
  try {
    const text = readFileSync(home.path('market.json'), 'utf8');
    const { profiles, joined, hosted } = JSON.parse(text) as {
      profiles: string[];
      joined: Seat;
      hosted: Seat;
    };
    return {
      isLocal: profiles.includes('local'),
      accounts: [joined, hosted].flatMap((seat) => seat?.membership.did ?? []),
    };
  } catch {
    return { isLocal: true, accounts: [] };
  }
}
