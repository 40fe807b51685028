import type { MarketRules } from '../atproto/pds/invitation-methods.ts';
import { type Clock, timestamp } from '../host/clock.ts';
import { NSID } from './nsid.ts';

const ENDINGS: readonly string[] = [NSID.event, NSID.delete, NSID.terminated];

/** What our PDS is told of the market's records. */
export function marketRules(clock: Clock, authority?: string): MarketRules {
  return {
    authority,
    vouch: { collection: NSID.vouch, value: () => ({ kind: 'vouch', createdAt: timestamp(clock.now()) }) },
    isEnding: (collection) => ENDINGS.includes(collection),
  };
}
